/* Puts an archive's members into a directory on the cache's disk, and nowhere else.
 *
 * Each file also gets a name among the copies, by which it counts in the quota as a tree's files
 * do. */
#pragma once

#include "archive/members.h"
#include "cache/quota.h"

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
