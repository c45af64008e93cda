/* The catalog: which original each copy is of. A copy's name is only a hash, so whoever makes one
 * appends an entry to this file. It is used to show, check and clear the cache, and never to serve
 * a job, so a lost entry only leaves a copy without a name. */
#pragma once

#include "cache/cache.h"
#include "shm/files.h"

#define CATALOG "catalog" /* the file, beside the copies */

struct catalog_entry {
    struct key key;
    uint64_t size;
    struct file_time mtime, ctime; /* of the original */
    const char *path;

    /* The state of the copy, which catalog_read fills in. */
    bool is_whole;
    uint64_t held; /* bytes */
    int64_t used;  /* seconds since 1970; in the future if it is pinned until then */
};

/* Starts as all zeros. */
struct catalog {
    struct catalog_entry *items; /* by path */
    size_t count;
    char *text; /* which the paths point into */
};

/* Lists the copies that this shared index made, and that are not listed yet. With `all`, also those
 * that it found. */
void catalog_update(struct cache *cache, bool all);

/* Lists those of `items` that have a path. Returns how many those are, or 0 if the catalog cannot
 * be opened. */
size_t catalog_add(struct cache *cache, const struct catalog_entry *items, size_t count);

/* Reads the entries whose copies exist. Returns 0 or a negative errno, which is -EFBIG if the
 * file is longer than `most` bytes. */
int catalog_read(struct cache *cache, uint64_t most, struct catalog *out);
void catalog_free(struct catalog *catalog);
