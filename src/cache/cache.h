/* The node's cache: copies of remote files, shared by all of one user's runs. This module opens it,
 * and joins its shared index. On disk, under DIR/hither-v1:
 *
 *   index                     the boot and the shared index that the copies belong to; each live
 *                             run locks one byte of it
 *   copies-NONCE/XX/KEY       a copy: mode 0400 if whole, 0600 if partial (shm/key.h, copy.h)
 *   copies-NONCE/catalog      which original each copy is of (catalog.h)
 *   copies-NONCE/count        the cache's size at the end of the last run (quota.h)
 *   copies-NONCE/HASH.table   what the names in a frozen directory lead to (frozen_store.h)
 *   copies-NONCE/HASH.stamp   that directory's own attributes
 *   copies-NONCE/ctime-HASH   a link to a file that showed a mount's ctimes to be true (fetch/)
 *   trees/NONCE-HASH          a tree of hard links to pinned copies (trees.h)
 *
 * A subdirectory XX exists only while it holds copies. Nothing else in DIR is touched, so output
 * that waits in DIR/output-v1 is safe.
 *
 * Nothing waits for a copy to reach the disk, so a crash can leave one with the wrong bytes. Each
 * boot, each mount of the disk and each change of this layout therefore starts a directory of
 * copies with a new NONCE. The old one is removed when the cache is next counted. */
#pragma once

#include "shm/key.h"
#include "shm/shm.h"

#include <limits.h>
#include <sys/stat.h>

#define CACHE_FORMAT "hither-v1"

/* One process's handle on the cache, and on its run in the shared index. cache_open sets every
 * field, and threads and forked children only read them afterwards. */
struct cache {
    char dir[PATH_MAX]; /* DIR, free of links */
    int root;           /* open on DIR/hither-v1 */
    int index;  /* open on its index; closing that in this process gives up the run's lock */
    int copies; /* open on copies-NONCE */
    struct shm *shm;
    struct run *run; /* this run's slot in `shm`; NULL after cache_peek */
    uint32_t run_id;
    int segment;      /* the System V id of `shm` */
    bool makes_holes; /* its file system stores zeros as holes */
};

/* Why a directory was refused, beyond what an errno says. */
enum {
    CACHE_IS_LINK = -1001,
    CACHE_NOT_OURS = -1002,
    CACHE_NOT_PRIVATE = -1003,
    CACHE_ELSEWHERE = -1004, /* runs that we cannot share memory with are using it */
    CACHE_CROWDED = -1005,
    CACHE_NO_SHM = -1006,
};

/* Opens the cache in `dir`, creating it if need be, and joins its shared index as a new run. A new
 * shared index is made for `capacity` files. Returns 0, a negative errno or one of the above. */
int cache_open(const char *dir, uint32_t capacity, struct cache *out);

/* Attaches the shared index of the cache in `dir`, only to look at it: this creates nothing, locks
 * nothing and joins no run. Returns as cache_open does; -ENOENT if there is no shared index. */
int cache_peek(const char *dir, struct cache *out);

/* Ends the run, if there is one. Its helper must be gone or past running. */
void cache_close(struct cache *cache);

/* Whether another process holds the lock of the run in `slot`. */
bool cache_run_is_alive(const struct cache *cache, uint32_t slot);

/* Opens the private directory `name` in a cache's `dir`, making either if need be, and puts the
 * real path of `dir` in `real`. Returns the descriptor, or an error as cache_open does. */
int cache_open_part(const char *dir, const char *name, char real[static PATH_MAX]);

/* As strerror, for the errors of cache_open. */
const char *cache_error_text(int error);

/* Whether the directory was the wrong one to name, rather than full, broken or busy. */
bool cache_is_misnamed(int error);

/* The path of a copy, relative to `cache->copies`. */
struct copy_name {
    char text[KEY_TEXT + 1];
};

static inline struct copy_name copy_name(struct key key)
{
    struct copy_name name;
    key_format(key, name.text);
    return name;
}

/* As lstat, on the copy of `key`. Returns 0 or a negative errno. */
int copy_stat(const struct cache *cache, struct key key, struct stat *st);

/* Returns 0 to go on, or a negative errno that ends the walk. */
typedef int copy_visitor(void *context, struct key key, const struct stat *st);

/* Calls `visit` for each copy on disk, in constant memory. Adds the room that the subdirectories
 * take to `*dir_bytes`. Returns 0 or a negative errno. */
int cache_walk(const struct cache *cache, copy_visitor *visit, void *context, uint64_t *dir_bytes);

/* What a file system is taken to allocate at a time, and a directory to take at least. */
enum { DISK_BLOCK = 4096 };

/* How quickly the cache's disk answers, since one that looks local may be across a network. It is
 * the best of a few reads that bypass the page cache, or 0 if that cannot be measured here. */
usec_t cache_latency(const struct cache *cache);
