/* The life of one copy: found or made, filled block by block, and published when whole. Functions
 * that can fail return 0 or a negative errno. */
#pragma once

#include "cache/quota.h"

/* Looks in the directory for a file that nobody has looked for yet, or waits for whoever is
 * looking. A copy that is found whole is FILE_GUARDED until the caller has inspected it. None is
 * found for a record with `only_since`, as it could be a twin's, unless it is `vouched` for. */
void copy_find(struct cache *cache, struct file *file);

/* Keeps a copy from being evicted until then, or longer if it was pinned so and `shorten` is false.
 * A pin is an access time in the future. */
int copy_pin(const struct cache *cache, struct key key, time_t until, bool shorten);

/* Makes an empty copy, unless there is one. */
int copy_create(struct cache *cache, struct quota *quota, struct file *file);

/* Takes on the fetching of a block that is absent, or whose fetcher has died. */
bool copy_claim(struct cache *cache, struct file *file, uint64_t block);
void copy_unclaim(struct cache *cache, struct file *file, uint64_t first, uint64_t count);

/* Stores claimed blocks, whose room is reserved. */
int copy_store(struct cache *cache, struct file *file, uint64_t offset, const void *data,
               size_t size);

bool copy_is_filled(const struct file *file);

/* Reads the first `size` bytes of a copy that has them. */
int copy_read_head(struct cache *cache, struct file *file, void *out, size_t size);

/* Makes a filled copy whole. The caller has checked that the original is still that version. */
int copy_publish(struct cache *cache, struct quota *quota, struct file *file);

/* Makes the file at `path` the whole copy of a version that has its bytes. It must lie on the
 * cache's disk, and nobody may write to it again. */
int copy_adopt(struct cache *cache, struct quota *quota, struct key key,
               const struct attrs *original, int dir, const char *path);

bool copy_exists(const struct cache *cache, struct key key);

/* Writes the copy out, if that is due. A disk reports a failed write no sooner, and then gives
 * wrong bytes once the pages have left memory. So a copy that fails here is removed. */
int copy_sync(struct cache *cache, struct quota *quota, struct file *file);

/* The same for all copies for which it is due. Returns 0 or the negative errno of a failure. */
int copies_sync(struct cache *cache, struct quota *quota);

/* Writes down which blocks a partial copy has, so that a later shared index can go on from there.
 */
void copy_save_progress(struct cache *cache, struct file *file);
