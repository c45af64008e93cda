/* The names of a directory's files, in bounded memory. Of a directory that is too large, a listing
 * holds one stretch, either of the order that the storage lists it in or of the order by name.
 *
 * One thread uses a listing at a time. Only the budget is shared. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum listing_range {
    LIST_FROM_START,  /* the entries that the storage lists first */
    LIST_FROM_ANCHOR, /* the anchor, and those that it lists next */
    LIST_NAMES_UP,    /* the anchor, and those that follow it by name */
    LIST_NAMES_DOWN,  /* the anchor, and those that come just before it by name */
};

struct listing_request {
    enum listing_range range;
    const char *anchor; /* an entry's name, for the ranges that have one */
    uint32_t max_entries, max_bytes;
    /* The bytes that all listings together may still take. Each takes from it as it grows, and
     * gives back when it is freed. The accesses are sequentially consistent. */
    _Atomic int64_t *budget;
};

struct listing {
    struct listing_request request;
    char *anchor, *cutoff; /* names from the cutoff on have been dropped; either may be NULL */
    char *text;            /* the names in the storage's order, each ended by a NUL */
    size_t size, capacity; /* of `text` */
    size_t charged;        /* to the budget */

    uint32_t count;
    uint32_t scanned; /* entries of the directory that were read, kept or not */
    bool has_more;    /* there may be entries beyond the end of this stretch */
    bool is_full;     /* that is for want of memory */

    /* Set by listing_finish. An entry's rank is its place in the storage's order. */
    uint32_t *offsets; /* in `text`, by rank */
    uint32_t *sorted;  /* the ranks, by name */
};

/* An empty listing, or NULL if memory runs out. */
struct listing *listing_new(struct listing_request request);
void listing_free(struct listing *listing);

/* Offers the directory's next entry. Returns whether further ones are wanted. */
bool listing_add(struct listing *listing, const char *name);

/* Sorts the entries once all have been offered. If memory runs out, the listing is left empty. */
void listing_finish(struct listing *listing);

/* The place of `name` in `sorted`, or -ENOENT. */
int listing_find(const struct listing *listing, const char *name);

static inline const char *listing_name(const struct listing *listing, uint32_t rank)
{
    return listing->text + listing->offsets[rank];
}
