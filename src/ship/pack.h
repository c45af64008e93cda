/* A folder as one uncompressed zip64, read with many requests in flight. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Set the first fields, and leave the rest zero. */
struct packing {
    const char *folder; /* what it holds becomes the archive's top level */
    const char
        *draft;    /* the file to write, which must not exist; the caller renames or removes it */
    uint64_t rate; /* the most bytes to write a second, or 0 */

    /* Called often in the caller's thread; may be NULL. False stops it, with -EINTR. */
    bool (*progress)(void *context, uint64_t done, uint64_t all);
    void *context;

    uint64_t files, bytes;  /* of what went in */
    char culprit[PATH_MAX]; /* after a failure, the path concerned */
};

/* Writes the draft, syncs and closes it, and reads it back to verify it. Leaves no thread behind.
 * Returns 0 or a negative errno. */
int pack_folder(struct packing *packing);

/* The words for an error of pack_folder. */
const char *pack_error_text(int error);
