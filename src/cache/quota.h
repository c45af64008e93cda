/* Keeping the cache within its limits. Runs share one quota, whose count is in the shared index. */
#pragma once

#include "cache/cache.h"
#include "cache/charge.h"
#include "node/space.h"

struct cache_limits {
    uint64_t size;             /* what the cache may hold */
    uint64_t reserve;          /* free space that it leaves on its disk */
    const struct space *space; /* the limits that statfs does not show, or NULL */
};

/* As a size: half of what is free on the disk or held by the cache. */
#define QUOTA_HALF_OF_ROOM UINT64_MAX

struct quota;

struct quota *quota_new(struct cache *cache, struct cache_limits limits);
void quota_free(struct quota *quota);

/* Sets room aside for `bytes`, evicting what no living run uses, oldest first. A run never evicts
 * its own data to admit more: on shuffled passes over more than fits, that hits far more often than
 * least-recently-used does. Returns 0, -ENOSPC or another negative errno. */
int quota_reserve(struct quota *quota, uint64_t bytes);

/* Ends a reservation of `bytes`, of which `kept` are in the directory now. */
void quota_settle(struct quota *quota, uint64_t bytes, uint64_t kept);

void quota_release(struct quota *quota, uint64_t bytes);

/* Gives the file at `path` the name of this key's copy. Returns 0 or a negative errno. */
int quota_link(struct quota *quota, struct key key, int dir, const char *path);

/* Removes the copy of this key, if there is one, and kills its records but for `spared`. */
int quota_remove(struct quota *quota, struct key key, const struct file *spared);

uint64_t quota_used(struct quota *quota);

/* What the cache could hold if all else in it went. */
uint64_t quota_capacity(struct quota *quota);

bool copy_is_pinned(const struct cache *cache, struct key key);

/* Counting a large cache takes seconds. So a run leaves its count behind, by which the next can
 * tell whether a count is worth it before it has anything to add. */
void quota_remember(const struct cache *cache);
bool quota_may_be_exceeded(struct quota *quota);

/* What a job could still write to the cache's disk, by all limits. Quick enough to ask often. */
uint64_t quota_free_space(struct quota *quota);

/* The free space that the cache leaves: the reserve, and what a writer is about to need. */
uint64_t quota_floor(const struct quota *quota);

bool quota_disk_is_short(struct quota *quota);

/* Evicts to get back to that floor. Data that is in use or pinned goes too, but leaves only half of
 * the reserve. Says whether anything went. */
bool quota_give_way(struct quota *quota);

/* Evicts until all the limits hold. */
void quota_enforce(struct quota *quota);
