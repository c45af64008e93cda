/* What a mount's timestamps can be trusted for, as far as its files show it. Paths are absolute and
 * free of links. All is safe in any thread. */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"

#include <pthread.h>

/* How long a storage's clock may take to move, if its stamps have fractions and if they have none.
 */
enum { FINE_TICK = 16 * MILLISECOND, COARSE_TICK = SECOND + FINE_TICK };

enum { STAMPS_DEVICES = 64 };

struct stamps {
    struct cache *cache;
    pthread_mutex_t lock; /* over the rest */
    struct device_stamps {
        uint64_t device;
        int64_t lead; /* its clock is at least this far ahead of shm_now() */
        bool has_true_ctime, is_witness_heard;
        uint64_t searched; /* a hash of the directory that was last searched for evidence */
    } devices[STAMPS_DEVICES];
    size_t count;
    pthread_mutex_t searching; /* held while evidence is sought, so that others wait for it */
};

void stamps_init(struct stamps *stamps, struct cache *cache);

/* Whether any other file at `path`, then or later, is sure to have other attributes. That takes a
 * true ctime, by the table of file systems or by evidence. */
bool stamps_show_changes(struct stamps *stamps, struct volume volume, const char *path,
                         const struct attrs *attrs);

/* The time from which a change of the file is sure to move its stamps, however far the storage's
 * clock is behind this node's. It is at most a tick away, and mostly past. */
uint64_t stamps_settled(struct stamps *stamps, const char *path, const struct attrs *attrs);
