#pragma once

#include "archive/decompress.h"
#include "archive/libarchive.h"
#include "archive/prefetching_reader.h"
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* A zip member's names as they are stored. libarchive gives those that are marked as UTF-8 in
 * composed form (NFC), which is another name on Linux, and may be that of another member. */

/* Each is empty if it is not marked as UTF-8, or was not found. */
struct zip_names {
    char path[PATH_MAX], target[PATH_MAX];
};

/* `end` is the offset after the member's local header, or for a link after its target. Returns 0 or
 * a negative errno. */
int zip_names_before(int fd, uint64_t end, bool is_link, struct zip_names *out);

/* Reads a zip or a tar, member by member, with threads reading ahead in the file. */

/* Set the first fields, and leave the rest zero. */
struct members {
    const struct found *file;
    bool (*progress)(void *context, uint64_t read); /* false stops it, with -EINTR */
    void *context;

    struct archive *archive;
    struct reader *reader;
    struct decompressor *decompressor; /* of a tar */
    int zip;                           /* a zip's descriptor, or -1 */
    uint64_t offset, read;
    int error;
};

/* Whether a file is to be taken for an archive. Only its name counts, since .npz, .pt and .xlsx are
 * zips too. Returns the length of the ending, or 0. */
size_t archive_ending(const char *path);

/* These return 0, a negative errno or an error of libarchive.h. members_close is always due. */
int members_open(struct members *members);

/* `*entry` is NULL after the last. */
int members_next(struct members *members, struct archive_entry **entry);

/* A piece of the current member, and where in it that belongs. `*data` is NULL after the last. */
int members_read(struct members *members, const void **data, size_t *size, uint64_t *offset);

/* What is known about ARCHIVES_DAMAGED, or NULL. */
const char *members_detail(const struct members *members);

void members_close(struct members *members);
