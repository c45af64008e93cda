/* Reads a zip or a tar member by member, while threads read ahead in the file. */
#pragma once

#include "archive/decompress.h"
#include "archive/libarchive.h"
#include "archive/prefetching_reader.h"

/* The caller sets the first three fields, and zeroes the rest. */
struct members {
    const struct found *file;
    bool (*progress)(void *context, uint64_t read); /* false stops the reading with -EINTR */
    void *context;

    struct archive *archive;
    struct reader *reader;
    struct decompressor *decompressor; /* of a tar */
    int zip;                           /* a zip's descriptor, or -1 */
    uint64_t offset, read;
    int error; /* of a callback, which libarchive does not pass on */
};

/* The length of the ending by which `path` counts as an archive, or 0. Only the name counts, since
 * .npz, .pt and .xlsx files are zips too. */
size_t archive_ending(const char *path);

/* Starts reading. Call members_close even if it fails. */
int members_open(struct members *members);
void members_close(struct members *members);

/* Gives the next member, or NULL after the last. */
int members_next(struct members *members, struct archive_entry **entry);

/* Gives a piece of the current member, and its offset there. `*data` is NULL after the last. */
int members_read(struct members *members, const void **data, size_t *size, uint64_t *offset);

/* What is known about the cause of ARCHIVES_DAMAGED, or NULL. */
const char *members_detail(const struct members *members);
