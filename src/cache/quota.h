/* Keeping the cache within its limits: counting it, reserving room and evicting.
 *
 * All runs share one count, `quota.used` in the shared index. It covers what is on disk and what is
 * reserved. Any helper thread changes it, with sequentially consistent atomics. While a thread
 * lowers it, that thread raises its run's `removing` and moves `removals`, so that a recount can
 * tell whether it was disturbed. Every function here is safe in any thread. */
#pragma once

#include "cache/cache.h"
#include "node/space.h"
#include "shm/blocks.h"

/* What a copy takes besides its data: its entries in the directory and in the catalog. */
enum { COPY_OVERHEAD = 256 };

/* The room that `size` bytes of data take. */
static inline uint64_t copy_footprint(uint64_t size)
{
    return (size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
}

/* The bytes of a file whose blocks the index has as present. */
static inline uint64_t copy_bytes_present(const struct file *file)
{
    return min_u64(blocks_present(file) * BLOCK_SIZE, file->attrs.size);
}

/* The size of the bitmap in a partial copy's trailer; see copy.c. */
static inline size_t copy_bitmap_size(const struct file *file)
{
    return (blocks_in(file->attrs.size) + 7) / 8;
}

/* The room that a partial copy keeps for that trailer. */
static inline uint64_t trailer_footprint(const struct file *file)
{
    return file->attrs.size > SMALL_FILE
               ? copy_footprint(copy_bitmap_size(file) + sizeof(uint64_t)) + DISK_BLOCK
               : 0;
}

struct cache_limits {
    uint64_t size;             /* what the cache may hold */
    uint64_t reserve;          /* free space that it leaves on its disk */
    const struct space *space; /* the limits that statfs does not show, or NULL */
};

/* As a size, this means half of what is free on the disk or held by the cache. */
#define QUOTA_HALF_OF_ROOM UINT64_MAX

struct quota;

/* One process's view of the quota. NULL if memory runs out. */
struct quota *quota_new(struct cache *cache, struct cache_limits limits);
void quota_free(struct quota *quota);

/* Sets room aside for `bytes`, evicting what no living run uses, oldest first. A run never evicts
 * its own data to admit more: on shuffled passes over more than fits, that hits far more often than
 * least-recently-used does. Returns 0, -ENOSPC or another negative errno. */
int quota_reserve(struct quota *quota, uint64_t bytes);

/* Ends a reservation of `bytes`, of which `kept` are on disk now. */
void quota_settle(struct quota *quota, uint64_t bytes, uint64_t kept);

/* Takes `bytes` off the count. */
void quota_release(struct quota *quota, uint64_t bytes);

/* Makes the file of a key's copy, and its subdirectory if need be. It is a link to `path` in `dir`,
 * or if that is NULL an empty partial copy. Returns 0 for a link, a descriptor for writing to a
 * partial copy, or a negative errno. */
int quota_add(struct quota *quota, struct key key, int dir, const char *path);

/* Removes the copy of this key, if there is one, and kills its records but for `spared`. Returns 0
 * or a negative errno. */
int quota_remove(struct quota *quota, struct key key, const struct file *spared);

/* The count. The first call under a shared index has to look at every copy. */
uint64_t quota_used(struct quota *quota);

/* What the cache could hold if all else in it went. */
uint64_t quota_capacity(struct quota *quota);

/* Whether the copy's access time is in the future, which keeps it from being evicted. */
bool copy_is_pinned(const struct stat *copy);

/* Counting a large cache takes seconds. So a run saves its count on disk when it ends. */
void quota_save_count(const struct cache *cache);

/* Whether, by that saved count, the cache is worth counting before there is anything to add. */
bool quota_may_be_exceeded(struct quota *quota);

/* What a job could still write to the cache's disk, by all limits. It is cheap to ask often. */
uint64_t quota_free_space(struct quota *quota);

/* The free space that the cache leaves: the reserve, and what a writer is about to need. */
uint64_t quota_floor(const struct quota *quota);

/* Whether the free space is below that floor. */
bool quota_disk_is_short(struct quota *quota);

/* Evicts to get back to that floor. If need be, copies that are in use or pinned go too, but only
 * until half of the reserve is free. Says whether anything went. */
bool quota_relieve_pressure(struct quota *quota);

/* Evicts until all the limits hold. */
void quota_enforce(struct quota *quota);

/* Starts a thread that gives way to a job that fills the cache's disk, before its writes fail. It
 * watches the free space and evicts, until the run ends. It needs a thread of its own, since all
 * the workers may be waiting for the storage. Call it once in a process. */
void pressure_watch(struct cache *cache, struct quota *quota);
