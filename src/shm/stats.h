/* What a run counts, for its summary and for `hither status`. No decision depends on these figures.
 *
 * Any process of the run adds to a counter with relaxed order, and readers take each as they find
 * it. So figures that are read while the job runs may be a moment apart. */
#pragma once

#include "shm/reasons.h"
#include "sys/attrs.h"
#include "sys/clock.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    STATS_SHARDS = 16,
    STATS_TEXT = 512,
    STATS_FILES = 256,
    STATS_REMOTE_DIRS = 256,
};

/* What the library counts of calls on remote files. A run has several sets, chosen by process id,
 * so that processes do not fight over a cache line. */
struct counters {
    _Alignas(64) _Atomic uint64_t cached_bytes;
    _Atomic uint64_t remote_bytes;
    _Atomic uint64_t cached_maps, remote_maps;
    _Atomic uint64_t cached_lookups, remote_lookups; /* stat, access, failed opens and listings */
    _Atomic uint64_t opens, scouts;
    _Atomic usec_t waited; /* by all threads together */
};

/* What one reason has cost the job. */
struct reason_cost {
    _Atomic uint64_t calls;
    _Atomic usec_t waited;

    /* The file that has cost the most. `version` is a sequence lock that nobody waits for: a writer
     * makes it odd or else gives up, and a reader drops what it has read if it was odd or moved. */
    _Atomic uint32_t version;
    _Atomic uint64_t file_key;
    _Atomic usec_t file_waited;
    _Atomic char path[STATS_TEXT];
};

struct stats {
    /* `hither run` writes these before the job starts, and then sets `is_published`. */
    atomic_bool is_published;
    char command[STATS_TEXT];
    uint64_t cache_size;      /* UINT64_MAX if only the disk limits it */
    bool has_log;             /* --debug-log; see debug_log.h */
    int log_segment;          /* its ring */
    struct inode_id log_file; /* its file, whose changes tell the job nothing */

    /* The job's first process stores its start time, and then its id, before it runs COMMAND. */
    _Atomic uint64_t job_birth;
    _Atomic int job;

    /* The uploader alone stores these: what the job has written that is not on the storage yet. */
    _Atomic uint64_t backlog_files, backlog_bytes;

    struct counters shards[STATS_SHARDS];
    struct reason_cost reasons[REASON_COUNT];

    /* The waits of the costliest files so far. The high bits of a cell are those of a
     * file's key, and the low bits are its wait. */
    _Atomic uint64_t file_waits[STATS_FILES];

    /* Hashes of the paths of some remote directories; see stats_note_remote_dir. */
    _Atomic uint64_t remote_dirs[STATS_REMOTE_DIRS];
};

/* What the helper says of its work. Its threads write these, in sequentially consistent order. */
struct outcome {
    _Atomic uint64_t fetched_bytes, files, wanted_bytes;
    _Atomic uint64_t origin_reads, foreseen_reads; /* that it heard of, and had fetched ahead */
    _Atomic int cache_error;                       /* a negative errno */
    _Atomic bool read_ahead, cache_full, cache_slow, complete;
};

/* Adds a call and its wait to a reason. `file_key` is any hash of the file concerned. Returns
 * whether that has just become the reason's costliest; the caller then names it with the next. */
bool stats_charge(struct stats *stats, enum reason reason, uint64_t file_key, usec_t waited);
void stats_name_file(struct stats *stats, enum reason reason, uint64_t file_key, const char *path);

/* Notes that the first `length` bytes of an absolute path name a remote directory. A lookup that
 * fails shows no device, and asking for one would cost a request, so its path has to tell. */
void stats_note_remote_dir(struct stats *stats, const char *path, size_t length);

/* Whether an absolute path lies in a directory that was noted so. */
bool stats_is_remote_path(const struct stats *stats, const char *path);

struct reason_total {
    enum reason reason;
    uint64_t calls;
    usec_t waited;
    char path[STATS_TEXT]; /* of the costliest file, or "". A long one has lost its start. */
};

/* A private copy of a run's figures. */
struct totals {
    uint64_t cached_bytes, remote_bytes, cached_maps, remote_maps, cached_lookups, remote_lookups;
    uint64_t opens, scouts;
    usec_t waited;
    size_t reason_count;
    struct reason_total reasons[REASON_COUNT]; /* those that occurred, the costliest first */
};

/* Adds the figures up. */
void stats_total(const struct stats *stats, struct totals *out);

/* Adds those of another run. A reason keeps the file of the run that it has cost more. */
void totals_add(struct totals *sum, const struct totals *part);
