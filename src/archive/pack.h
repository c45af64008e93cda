#pragma once

#include "archive/libarchive.h"
#include <limits.h>
#include <stdint.h>

/* A directory as one uncompressed zip64, read with many requests in flight. */

/* Set the first fields, and leave the rest zero. */
struct packing {
    const char *dir;  /* what it holds becomes the archive's top level */
    const char *temp; /* the file to make, which the caller renames or removes */
    const char *kept; /* a real path to leave out, or NULL */
    uint64_t rate;    /* the most bytes to write a second, or 0 */
    bool is_output;   /* special files are passed over, and links to `dir` by name made relative */

    /* Called often in the caller's thread. `all` is 0 while files are being found, and `done` goes
     * on to twice that while the archive is read back. False stops it, with -EINTR. */
    bool (*progress)(void *context, uint64_t done, uint64_t all);
    void *context;

    uint64_t files, bytes;      /* of what went in */
    char failed_path[PATH_MAX]; /* after a failure, the input concerned; empty if it is the temp */
};

/* Writes the temp, syncs and closes it, and reads it back to verify it. Returns 0, a negative
 * errno or an error of libarchive.h. */
int pack_dir(struct packing *packing);
