/* The shared index: the memory that one user's runs on a node share with the libraries in their
 * jobs. It holds the names that jobs have used (names.h), the versions of files that those lead to
 * (files.h), the blocks of partial copies (blocks.h), marks on inodes (marks.h), and a slot for
 * each run (runs.h).
 *
 * Any process that has it attached may be killed or stopped at any instruction, so nothing in it is
 * locked. Its size is fixed. Once it is full it forgets what has gone unused the longest, and
 * table.h has the invariants that make that safe. Times in it are on shm_now. */
#pragma once

#include "shm/marks.h"
#include "shm/stats.h"
#include "shm/table.h"
#include "sys/attrs.h"
#include "sys/clock.h"
#include "sys/numbers.h"
#include "sys/path.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHM_VARIABLE "HITHER_SHM"              /* "SEGMENT.TOKEN.RUN_ID", each in hexadecimal */
#define SHM_MAGIC UINT64_C(0x6869746865720008) /* the low bits count changes of layout */

enum {
    SHM_MAX_RUNS = 254,
    SHM_MAX_FILES = 1 << 20,
    SHM_PAGE = 4096,
    CLAIM_BUCKETS = 2048,
    BUCKET_CLAIMS = 8,

    RUN_EVENTS = 2048,
    RUN_DEVICES = 512,
    RUN_DIRS_TEXT = 4096,
    RUN_FROZEN_DIRS = 32,
    RUN_SPELLINGS = 64,
    RUN_FROZEN_TEXT = (RUN_FROZEN_DIRS + 8) * SHORT_PATH_MAX,
    RUN_SOURCES = 128,
    RUN_MAPPERS = 256,
    RUN_DEFERRED_CHECKS = 8,
    RUN_OPAQUE_PROCESSES = 256,
    RUN_OBSERVATIONS = 8192,
    RUN_CHANNELS = 2048,
    SHM_WAIT_QUEUES = 64,
    SHM_MOVES = 256,
    SHM_PROCESSES = 8192,
    PROGRAM_NAME_MAX = 28,
};

struct event_cell {
    _Atomic uint32_t sequence, name, length, streak, kind, flags;
    _Atomic uint64_t offset;
};

/* What a run has heard from outside; see hearing.h. Any process of the run writes any field, and
 * all accesses are sequentially consistent. */
struct external {
    _Alignas(64) _Atomic uint64_t heard; /* the latest time that the run has news from */
    _Atomic uint64_t reported;           /* that time, as of the last EVENT_STALE */
    _Atomic uint64_t deferred_checks[RUN_DEFERRED_CHECKS];
    _Atomic uint32_t passed_over;  /* lookups that open doubts have sent to the storage */
    _Atomic bool has_lost_opaque;  /* a deaf process has ended, and no wrapper saw it reaped */
    _Atomic bool has_found_change; /* a check has found that a cached file was changed */
    _Atomic uint32_t opaque_end;   /* one more than the last cell of `opaque` that was ever used */
    _Atomic uint32_t opaque[RUN_OPAQUE_PROCESSES];
    _Atomic uint64_t observations[RUN_OBSERVATIONS]; /* see client/observations.c */
    _Atomic uint64_t channels[RUN_CHANNELS];         /* see client/channels.c */
};

/* A process that has copies mapped; see mappers.h. It alone writes its entry, once it has taken it.
 */
struct mapper {
    _Atomic int pid;
    _Atomic uint32_t writes_seen; /* the shared index's count, as of its last refresh */
    _Atomic uint64_t files;       /* bit N is set if it has mapped a file whose id is N modulo 64 */
};

/* What decides which files a process's paths lead to. */
struct fs_context {
    struct inode_id mount_namespace, root;
    uint64_t root_mount; /* 0 if the kernel does not say */
};

/* A directory given with --frozen; see frozen.h. */
struct frozen_dir {
    uint64_t hash; /* of its file system and real path; names its table */
    struct inode_id id;
    uint64_t mount;     /* as statx gives it */
    uint32_t path;      /* where its path, which is free of links, is in the run's `text` */
    bool is_renumbered; /* its files have other inode numbers now than their records say */
};

/* Written before the job starts, but for further spellings, which the helper adds. */
struct frozen {
    uint64_t viewer; /* a hash of the rights and --skip patterns that records must be made under */
    uint32_t count;
    struct frozen_dir dirs[RUN_FROZEN_DIRS]; /* inner ones first */
    _Atomic uint32_t spelling_count;         /* raised once the spelling is written */
    struct spelling {
        uint32_t text, dir;
    } spellings[RUN_SPELLINGS];
    uint32_t text_size;
    char text[RUN_FROZEN_TEXT];
};

/* One `hither run`. Plain fields are written before its job starts. */
struct run {
    _Atomic uint32_t run_id; /* 0 while the slot is free */
    uint64_t started;
    int launcher;  /* the process that starts its job */
    uint64_t view; /* names are shared by runs that see the same files in the same way */
    struct fs_context fs_context;
    uint64_t rights;       /* see run_identify_rights */
    bool never_rechecks;   /* --recheck never */
    bool is_close_to_open; /* no --recheck was given, so news from outside ends all checks */
    bool of_a_shell;       /* `hither env`: what the shell itself writes is not seen */
    /* Till then a file that is not at rest may have a copy; see writeback/keep.c. */
    uint64_t young_until;
    _Atomic uint64_t epoch; /* as the shared index's, for this run alone */
    uint64_t recheck;       /* how long a check counts at most */
    _Atomic uint64_t devices[RUN_DEVICES];
    char dirs[RUN_DIRS_TEXT]; /* --path, each ended by a NUL */
    struct frozen frozen;

    _Atomic bool serving;             /* some name of this view may lead to a file */
    _Atomic bool finishing;           /* the job has ended */
    _Atomic uint64_t helper_alive_at; /* of the helper; 0 once it is gone */
    _Atomic uint64_t in_flight;       /* bytes */
    _Atomic uint32_t removing;        /* threads that are taking something off the cache's count */
    _Atomic uint64_t reserved;        /* bytes of that count that are not on the disk yet */
    _Atomic uint64_t map_waited;
    _Atomic uint32_t absences;     /* large files in a row of which the cache had nothing */
    _Atomic uint32_t looks;        /* names that were added for an EVENT_LOOK */
    _Atomic uint64_t refused_copy; /* two devices that copy_file_range does not work between */
    _Atomic uint64_t sources[RUN_SOURCES]; /* hashes of the inodes that the helper has open */
    _Atomic bool meets_silly_rename;       /* it has used a file system with that trait */
    _Atomic uint64_t pause, pause_kept;    /* see run_pause; the helper writes the second */

    _Atomic uint32_t programs; /* how often the library has started in one */
    _Atomic uint32_t unseen;   /* processes that ran without the library */
    char unseen_name[PROGRAM_NAME_MAX];
    struct run_marks marks;
    struct outcome outcome;
    struct stats stats;
    atomic_bool has_mappers;
    struct mapper mappers[RUN_MAPPERS];
    struct external external;

    _Alignas(64) _Atomic uint32_t event_head;
    _Alignas(64) _Atomic uint32_t event_tail;
    _Atomic uint32_t helper_asleep;
    struct event_cell events[RUN_EVENTS];
};

struct move {
    char from[SHORT_PATH_MAX], to[SHORT_PATH_MAX];
};

struct process {
    _Atomic uint32_t state;
    char name[PROGRAM_NAME_MAX];
};

struct shm {
    uint64_t magic, token, size, born;
    char copies[SHORT_PATH_MAX]; /* the directory that holds the copies */
    uint32_t capacity;           /* in files */
    uint64_t marks;              /* the offset of their table */
    struct table tables[TABLE_COUNT];

    _Atomic bool marks_have_overflowed; /* in some run, now or past */
    _Atomic uint32_t removals_marked;   /* chooses the mark that the next one pushes out */
    _Atomic uint32_t last_run_id, slots_used;
    _Atomic uint64_t epoch;         /* checks from before this time no longer count */
    _Atomic uint64_t last_check;    /* when the latest check began, in any run */
    _Atomic uint32_t writes;        /* counts the times that a file with a record was written */
    _Atomic bool has_missing_names; /* some name has been NAME_MISSING */
    _Atomic bool climbing_names;    /* some name holds "..", so removing a directory can break it */
    _Atomic uint64_t cache_used;
    _Atomic uint64_t cache_added; /* all the bytes that were ever stored */
    _Atomic uint32_t evictions, removals;
    _Atomic uint32_t evictions_in_use; /* moves when copies go that a job may hold */
    _Atomic uint64_t counting;         /* when a count of the cache last made progress */
    _Atomic bool counted;
    _Atomic bool has_stuck_copy; /* one could not be removed, so none that is found is used */
    _Atomic bool count_is_high;  /* a library has removed copies */
    _Atomic uint64_t headroom, headroom_until; /* see room.h */
    _Atomic uint32_t wait_queues[SHM_WAIT_QUEUES];
    _Atomic uint32_t moves_made;

    _Atomic uint64_t claims[CLAIM_BUCKETS][BUCKET_CLAIMS]; /* see blocks.c */
    struct move moves[SHM_MOVES];
    struct process processes[SHM_PROCESSES];
    struct run runs[SHM_MAX_RUNS];
};

/* Makes an empty shared index for `capacity` files. It goes away with its last
 * user. Returns the id of its segment, or a negative errno. */
int shm_create(uint32_t capacity, uint64_t token, struct shm **out);

/* The address space that a shared index of this capacity takes. Only what is used takes memory. */
uint64_t shm_size(uint32_t capacity);

/* Maps a shared index, if the segment is one, is this user's, has `token` and is at most
 * `max_size`. */
struct shm *shm_attach(int segment, uint64_t token, uint64_t max_size);
void shm_detach(struct shm *shm);

uint64_t shm_now(const struct shm *shm);

/* The time to record for a check that is about to ask the storage. */
uint64_t shm_begin_check(struct shm *shm);

/* Makes every name and file wait for a new check. */
void shm_move_epoch(struct shm *shm);

static inline void *shm_part(struct shm *shm, uint64_t offset)
{
    return (char *)shm + offset;
}

/* While the layout is made: puts a part of this size on the next page from `*end`, and moves that
 * past it. Returns its offset. */
uint64_t shm_place(uint64_t *end, uint64_t bytes);

/* Waiting for the helper: note the bell's count, look at the shared index, then wait for the count
 * to move. `topic` is the id of the name or file concerned. waitq_wait is false if a signal cut it
 * short. */
uint32_t waitq_sequence(struct shm *shm, uint32_t topic);
bool waitq_wait(struct shm *shm, uint32_t topic, uint32_t count, uint64_t timeout);
void waitq_wake(struct shm *shm, uint32_t topic);

bool futex_wait(_Atomic uint32_t *word, uint32_t value, uint64_t timeout);
void futex_wake(_Atomic uint32_t *word);

static inline uint64_t hash_inode(struct inode_id id)
{
    return hash_mix(hash_mix(0, id.dev), id.ino);
}
