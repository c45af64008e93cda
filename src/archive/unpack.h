#pragma once

#include "archive/members.h"
#include "cache/quota.h"
#include <time.h>

/* Puts an archive's members into a directory on the cache's disk, and nowhere else.
 *
 * Each file also gets a name among the copies, by which it counts in the quota as a tree's files
 * do. */

/* Set the first fields, and leave the rest zero. */
struct extraction {
    struct members *members;
    struct cache *cache;
    struct quota *quota;
    int dir;
    uint64_t seed; /* the tree's fingerprint, with which those names start */
    time_t until;  /* of their pins */

    uint64_t files, charged, capacity;
    char member[PATH_MAX]; /* the latest */
};

/* Returns 0, a negative errno or an error of libarchive.h. */
int extract_all(struct extraction *extraction);

/* Takes the files' names among the copies away again. */
void extraction_undo(const struct extraction *extraction);

/* An archive as a plain, read-only tree in the cache. */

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
    char member[PATH_MAX], detail[256]; /* after a failure, where they are known */
};

/* One process unpacks an archive, and others wait for its tree. Returns 0, a negative errno or an
 * error of libarchive.h; nothing is left behind after a failure. */
int unpack_tree(struct unpacking *unpacking);
