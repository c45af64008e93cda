/* The single measurements of a path, apart from reads (readers.h): finding files, timing requests
 * that move no data, and writing. They run in the child that path_probe.c starts, and any of them
 * may hang. Each runs for about `duration`, and stores its figures in the probe's result. */
#pragma once

#include "probe/results.h"
#include "sys/clock.h"
#include "util/strings.h"

#include <stdatomic.h>

enum { BLOCK = 4096, CHUNK = 1024 * 1024, LARGE_FILES = 8 };

/* The memory that the child shares with its parent. The atomics are sequentially consistent. */
struct probe {
    _Atomic uint64_t answers;   /* requests that have returned; the child's threads add to it */
    _Atomic bool stop;          /* set by the parent, or by a signal handler in the child */
    _Atomic bool done;          /* set by the child as its last act */
    _Atomic(const char *) step; /* set by the child to a constant, such as "opening files" */

    /* The child's main thread writes these with no lock. While it runs, the parent only looks
     * whether `temp_dir` is empty. It reads the rest once the child has ended or hangs. */
    char temp_dir[PATH_MAX]; /* empty unless the directory exists */
    struct path_result result;
};

/* Files to measure with. Starts as all zeros, and lasts until the child exits. */
struct file_set {
    struct found_file {
        char *path;
        uint64_t size;
    } large[LARGE_FILES]; /* largest first */
    size_t large_count;
    struct string_list small; /* those of at most CHUNK bytes */
};

/* Counts an answer from the storage, and says whether there is time for another request. */
static inline bool probe_goes_on(struct probe *probe, usec_t deadline)
{
    probe->answers++;
    return !probe->stop && time_now() < deadline;
}

/* Calls `request` repeatedly, and sets `figure` to the median and the figure after it to the 99th
 * percentile. `request` returns the seconds that it took, or a negative errno, which ends the
 * series. Returns the calls per second, or NAN. */
double time_requests(struct probe *probe, enum figure figure, usec_t duration,
                     double (*request)(void *context), void *context);

/* The next pseudo-random number. It is good enough for offsets and for incompressible data. */
uint64_t probe_random(uint64_t *state);

/* A state for that which differs between nodes and between runs. */
uint64_t probe_seed(void);

/* Adds the readable files under `path`, breadth first and without leaving its mount. */
void file_set_search(struct probe *probe, const char *path, usec_t duration,
                     struct file_set *files);

/* The total size of the large files. */
uint64_t file_set_large_bytes(const struct file_set *files);

/* Opens a file without changing its access time, and with O_DIRECT if `*direct`, as far as these
 * are allowed. `*direct` then says whether O_DIRECT is on. Returns a descriptor or a negative
 * errno. */
int open_to_read(const char *path, bool *direct);

/* Times lookups in `dir` of names that do not exist, since no client has those in its cache. */
void measure_lookups(struct probe *probe, const char *dir, usec_t duration);

/* An NFSv4 server may give the node a delegation on a file that it has opened. The node then
 * answers further opens and locks of that file itself, as it cannot for a job that comes to new
 * files. So on NFS the next two leave out the calls that take less than half a lookup, and need its
 * figure. */

/* Times opens of the files in turn. */
void measure_opens(struct probe *probe, const struct file_set *files, usec_t duration);

/* Times taking and dropping a lock, if the file is the probe's own. On any other file it only tests
 * for locks, so that no job is kept waiting. */
void measure_locks(struct probe *probe, const char *file, bool is_own, usec_t duration);

/* Makes `probe->temp_dir` in `parent`, which is absolute. Returns 0 or a negative errno. */
int temp_dir_make(struct probe *probe, const char *parent);

/* Removes it with its files. If that fails, `probe->temp_dir` stays set. */
void temp_dir_remove(struct probe *probe);

/* Writes and syncs a file of at most `most` bytes in that directory, and adds it to `made`. */
void measure_writing(struct probe *probe, uint64_t most, usec_t duration, struct file_set *made);

/* Creates small files there, and adds them to `made`. */
void measure_creates(struct probe *probe, usec_t duration, struct file_set *made);
