/* The node's cache: copies of remote files, shared by all of one user's runs.
 *
 *   DIR/hither-v1/index             which boot and board the copies belong to; runs lock its bytes
 *   DIR/hither-v1/copies-NONCE/KEY  a copy: mode 0400 if whole, 0600 if it has holes
 *
 * Nothing waits for a copy to reach the disk. Instead each boot, and each mount of the disk, starts
 * a new folder of them, and the old one is removed. */
#pragma once

#include "board/board.h"

#include <limits.h>

#define CACHE_FORMAT "hither-v1"

struct cache {
    char folder[PATH_MAX]; /* DIR, free of links */
    int root, index, copies;
    struct board *board;
    struct run *run;
    uint32_t ticket;
    int segment;
    bool makes_holes; /* its file system stores zeros as holes */
};

/* Why a folder was refused, beyond what an errno says. */
enum {
    CACHE_IS_LINK = -1001,
    CACHE_NOT_OURS = -1002,
    CACHE_NOT_PRIVATE = -1003,
    CACHE_ELSEWHERE = -1004, /* runs that we cannot share memory with are using it */
    CACHE_CROWDED = -1005,
    CACHE_NO_BOARD = -1006,
};

/* Opens the cache in `folder`, creating it if need be, and joins its board as a new run. A new
 * board is made for `capacity` files. Returns 0, a negative errno or one of the above. */
int cache_open(const char *folder, uint32_t capacity, struct cache *out);

/* Opens the private folder `name` in a cache's `folder`, making either if need be, and puts the
 * latter's real path in `real`. Returns the descriptor, or an error as above. */
int cache_open_part(const char *folder, const char *name, char real[static PATH_MAX]);

const char *cache_error_text(int error);

/* Whether the folder was the wrong one to name, rather than full, broken or busy. */
bool cache_is_misnamed(int error);

/* Ends the run, whose helper must be gone or past running. */
void cache_close(struct cache *cache);
