/* The life of one copy: it is found or made, filled block by block, and published when whole.
 *
 * The helpers of all runs do this side by side. A thread owns a record's copy while it has the
 * state COPY_BUSY (shm/files.h), and a block while it has claimed that (shm/blocks.h). Functions
 * that can fail return 0 or a negative errno, which is -EAGAIN if the record has died. */
#pragma once

#include "cache/quota.h"

#include <sys/uio.h>

/* Looks in the directory for a file that nobody has looked for yet, or waits for whoever is
 * looking. A copy that is found whole is FILE_GUARDED until the caller has inspected it. None is
 * found for a record with `only_since` unless a frozen table vouches for it, since the copy could
 * be of another file with the same attributes. */
void copy_find(struct cache *cache, const struct file *file);

/* Keeps a copy from being evicted until then, or longer if it was pinned so and `shorten` is false.
 * A pin is an access time in the future. */
int copy_pin(const struct cache *cache, struct key key, time_t until, bool shorten);

/* Makes an empty copy, unless there is one. */
int copy_create(struct cache *cache, struct quota *quota, const struct file *file);

/* Stores claimed blocks, whose room is reserved. The caller then gives up its claims. */
int copy_store(struct cache *cache, const struct file *file, uint64_t offset, const void *data,
               size_t size);

/* Whether a partial copy has all of its blocks. */
bool copy_is_filled(const struct file *file);

/* Returns a descriptor on the very file that the record describes, or else kills the record. */
int copy_reopen(struct cache *cache, const struct file *file, int flags);

/* Reads the first `size` bytes of a copy that has them. */
int copy_read_head(struct cache *cache, const struct file *file, void *out, size_t size);

/* Makes a filled copy whole. The caller has checked that the original is still that version. */
int copy_publish(struct cache *cache, struct quota *quota, const struct file *file);

/* Makes the whole copy of a record that has none from these bytes. Unless the caller has checked
 * the original since it read them, the record dies, so that only a later check leads to them. */
int copy_save(struct cache *cache, struct quota *quota, const struct file *file,
              const struct iovec *parts, size_t count, bool is_confirmed);

/* Makes the file at `path` the whole copy of a version that has its bytes. It must lie on the
 * cache's disk, and nobody may write to it again. */
int copy_adopt(struct cache *cache, struct quota *quota, struct key key,
               const struct attrs *original, int dir, const char *path);

/* Whether the key has a copy on disk, whole or partial. */
bool copy_exists(const struct cache *cache, struct key key);

/* Has every copy that is FILE_UNSYNCED written back, and removes those that the disk fails to
 * write; sync.c says why. Returns the first such error. One thread at a time may call it. */
int copies_sync(struct cache *cache, struct quota *quota);

/* Saves which blocks each partial copy has, so that a later shared index can go on from there. */
void copies_save_progress(struct cache *cache);
