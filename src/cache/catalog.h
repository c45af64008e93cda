/* Which original each copy is of. Copies are named by a hash, so their makers append that to a
 * list. It serves to show, check and clear the cache, never to serve a job: an entry that is lost
 * leaves a copy without a name. */
#pragma once

#include "cache/cache.h"
#include "shm/files.h"

struct listed {
    struct key key;
    uint64_t size;
    struct stamp mtime, ctime; /* of the original */
    const char *path;

    /* What the directory says of the copy now. */
    bool is_whole;
    uint64_t held;
    int64_t used; /* seconds since 1970; in the future if it is pinned until then */
};

/* Starts as all zeros. */
struct catalog {
    struct listed *items; /* by path */
    size_t count;
    char *text;
};

/* Lists the copies that this shared index made, and that are not listed yet. With `all`, also those
 * that it found. */
void catalog_update(struct cache *cache, bool all);

/* Lists those of `items` that have a path. Returns whether there were any. */
bool catalog_add(struct cache *cache, const struct listed *items, size_t count);

/* Reads the entries whose copies exist. -EFBIG if the list is longer than `most` bytes. */
int catalog_read(struct cache *cache, uint64_t most, struct catalog *out);
void catalog_free(struct catalog *catalog);
