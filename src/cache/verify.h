/* Checking and clearing the cache, which is safe while jobs run. */
#pragma once

#include "cache/catalog.h"
#include "cache/quota.h"

enum integrity {
    INTEGRITY_SOUND,
    INTEGRITY_PARTIAL,    /* not compared */
    INTEGRITY_OUTDATED,   /* the original has changed or is gone, so the copy would not be served */
    INTEGRITY_UNREADABLE, /* the original cannot be read */
    INTEGRITY_DAMAGED,
    INTEGRITY_COUNT,
};

/* Compares a copy with its original, and removes it if it is outdated or damaged. Safe in any
 * thread. */
enum integrity cache_verify(struct cache *cache, struct quota *quota,
                            const struct catalog_entry *item);

/* Removes every copy, listed or not, but for those that a tree holds. Adds to `*files` and
 * `*bytes`. Returns 0 or a negative errno. */
int cache_clear_all(struct cache *cache, struct quota *quota, uint64_t *files, uint64_t *bytes);
