/* Saved listings. The copy of a directory is a file that holds its entries, and an index of their
 * names by which a missing one is known after two small reads.
 *
 * The entries are the records that getdents64 gave, in its order and with its offsets. */
#pragma once

#include "sys/numbers.h"

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The most bytes of entries, which is enough for about 400,000 names. */
enum { SAVED_LISTING_MAX = 16 * MIB };

/* The file starts with this. The index follows it, and then the entries. */
struct saved_listing {
    uint64_t checksum; /* of the entries */
    uint32_t size;     /* of the entries */
    uint32_t cells;    /* of the index */
};

/* The entry that starts `at` bytes into a listing's entries. */
static inline struct dirent64 *entry_at(char *entries, size_t at)
{
    return (void *)(entries + at);
}

/* The bytes of the file that come before these entries. */
size_t saved_listing_head_size(char *entries, size_t size);

/* Fills in that many bytes. */
void saved_listing_compose_head(char *entries, size_t size, void *head);

/* Whether the listing in `fd` shows that a lookup of this name would fail. It never says so of a
 * name that a file system might find without listing it. */
bool saved_listing_lacks(int fd, const char *name, size_t length);

/* Reads the start of the file. False if it cannot be a saved listing. */
bool saved_listing_open(int fd, struct saved_listing *out);

/* Reads the entries into memory of that size. False if they are damaged. */
bool saved_listing_read(int fd, const struct saved_listing *listing, char *entries);
