/* The node's cache: copies of remote files, shared by all of one user's runs.
 *
 *   DIR/hither-v1/index             which boot and shared index the copies belong to; runs lock its
 * bytes DIR/hither-v1/copies-NONCE/KEY  a copy: mode 0400 if whole, 0600 if it has holes
 *
 * Nothing waits for a copy to reach the disk. Instead each boot, and each mount of the disk, starts
 * a new directory of them, and the old one is removed. */
#pragma once

#include "shm/shm.h"

#include <limits.h>

#define CACHE_FORMAT "hither-v1"

struct cache {
    char dir[PATH_MAX]; /* DIR, free of links */
    int root, index, copies;
    struct shm *shm;
    struct run *run;
    uint32_t run_id;
    int segment;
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

/* Opens the private directory `name` in a cache's `dir`, making either if need be, and puts the
 * latter's real path in `real`. Returns the descriptor, or an error as above. */
int cache_open_part(const char *dir, const char *name, char real[static PATH_MAX]);

const char *cache_error_text(int error);

/* Whether the directory was the wrong one to name, rather than full, broken or busy. */
bool cache_is_misnamed(int error);

/* Ends the run, whose helper must be gone or past running. */
void cache_close(struct cache *cache);
