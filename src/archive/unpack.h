/* An archive as a plain, read-only tree in the cache. */
#pragma once

#include "archive/members.h"
#include "cache/quota.h"

#include <time.h>

/* Set the first fields, and leave the rest zero. */
struct unpacking {
    struct cache *cache;
    struct quota *quota;
    time_t until;
    bool only_look; /* say whether it is there, and unpack nothing */
    struct members members;
    uint64_t salt; /* a tree that was made with another is not taken */

    char tree[PATH_MAX];
    bool was_there;
    uint64_t files, bytes;
    char member[PATH_MAX], complaint[256]; /* after a failure, where they are known */
};

/* One process unpacks an archive, and others wait for its tree. Returns 0, a negative errno or an
 * error of libarchive.h; nothing is left behind after a failure. */
int unpack_tree(struct unpacking *unpacking);
