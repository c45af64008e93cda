/* Writes a directory as one uncompressed zip64, reading its files with many requests in flight. */
#pragma once

#include "archive/libarchive.h"

#include <limits.h>
#include <stdint.h>

/* The caller sets the fields up to `context`, and zeroes the rest. */
struct packing {
    const char *dir;           /* what it holds becomes the archive's top level */
    const char *temp;          /* the file to make, which the caller renames or removes */
    const char *excluded;      /* a real path to leave out, or NULL */
    uint64_t rate;             /* the most bytes to write a second, or 0 */
    bool skips_special;        /* FIFOs, sockets and devices are left out, and are no error */
    bool makes_links_relative; /* for links that lead into `dir` by its absolute path */

    /* Is called often, in the caller's thread. `all` is 0 while files are being found, and `done`
     * goes on to twice `all` while the archive is read back. False stops the work with -EINTR. */
    bool (*progress)(void *context, uint64_t done, uint64_t all);
    void *context;

    uint64_t files, bytes;      /* of what went in */
    char failed_path[PATH_MAX]; /* the input that has failed, or "" if it was the archive */
};

/* Writes the archive to `temp`, syncs and closes it, reads it back to verify it, and checks that no
 * input has changed. */
int pack_dir(struct packing *packing);
