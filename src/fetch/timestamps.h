/* What a mount's timestamps can be relied on for, as far as its own files show it. Paths are
 * absolute and free of links. All functions are safe in any thread. */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"

#include <pthread.h>

/* How long a storage's clock may take to move, if its timestamps have fractions and if not. */
enum { FINE_TICK = 16 * MILLISECOND, COARSE_TICK = SECOND + FINE_TICK };

enum { MAX_DEVICE_CLOCKS = 64 };

/* What has been learned about the clock of each device. */
struct device_clocks {
    struct cache *cache;
    pthread_mutex_t searching; /* held while evidence is sought, so that others wait for it */
    pthread_mutex_t lock;      /* over the rest; it is taken after `searching` */
    struct device_clock {
        uint64_t device;
        int64_t lead; /* its clock is at least this many microseconds ahead of shm_now() */
        bool has_true_ctime;
        bool tried_saved_evidence;
        uint64_t searched_dir; /* a hash of the directory that was last searched for evidence */
    } devices[MAX_DEVICE_CLOCKS];
    size_t count;
};

void device_clocks_init(struct device_clocks *clocks, struct cache *cache);

/* Whether any other file at `path`, then or later, is sure to have other attributes. That takes a
 * true ctime, by the table of file systems or by evidence. */
bool timestamps_show_changes(struct device_clocks *clocks, struct volume volume, const char *path,
                             const struct attrs *attrs);

/* The time on shm_now() from which a change of the file is sure to move its timestamps, however far
 * the storage's clock is behind this node's. It is at most a tick away, and 0 if it has passed. */
usec_t timestamps_settle_at(struct device_clocks *clocks, const char *path,
                            const struct attrs *attrs);
