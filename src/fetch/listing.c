#include "fetch/listing.h"

#include "util/cleanup.h"

/* What is charged beside the names, for a listing and for each entry. It allows for what the
 * listing's user keeps too. */
enum { LISTING_OVERHEAD = 512, ENTRY_OVERHEAD = 2 * sizeof(uint32_t) + 1 };

/* Makes the listing's share of the budget `bytes`, if that much is there. */
static bool charge(struct listing *listing, size_t bytes)
{
    int64_t more = (int64_t)bytes - (int64_t)listing->charged;
    if (atomic_fetch_sub(listing->request.budget, more) < more && more > 0) {
        atomic_fetch_add(listing->request.budget, more);
        return false;
    }
    listing->charged = bytes;
    return true;
}

struct listing *listing_new(struct listing_request request)
{
    AUTO_FREE char *anchor = request.anchor ? strdup(request.anchor) : NULL;
    struct listing *listing = anchor || !request.anchor ? malloc(sizeof *listing) : NULL;
    if (listing)
        *listing = (struct listing){.request = request, .anchor = TAKE(anchor)};
    return listing;
}

void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    (void)charge(listing, 0);
    free(listing->anchor);
    free(listing->cutoff);
    free(listing->text);
    free(listing->offsets);
    free(listing);
}

/* Numbers compare as numbers, which suits both "2" before "10" and "002" before "010". */
static int compare_ranks(const void *a, const void *b, void *listing)
{
    return strverscmp(listing_name(listing, *(const uint32_t *)a),
                      listing_name(listing, *(const uint32_t *)b));
}

static int sort(struct listing *listing)
{
    free(listing->offsets);
    listing->offsets = malloc((2 * (size_t)listing->count + 1) * sizeof *listing->offsets);
    if (!listing->offsets)
        return -ENOMEM;
    listing->sorted = listing->offsets + listing->count;
    for (uint32_t rank = 0, offset = 0; rank < listing->count; rank++) {
        listing->offsets[rank] = offset;
        listing->sorted[rank] = rank;
        offset += (uint32_t)strlen(listing->text + offset) + 1;
    }
    qsort_r(listing->sorted, listing->count, sizeof *listing->sorted, compare_ranks, listing);
    return 0;
}

static bool goes_by_name(const struct listing *listing)
{
    return listing->request.range == LIST_NAMES_UP || listing->request.range == LIST_NAMES_DOWN;
}

/* Whether `a` comes before `b` in the direction of a range by name. */
static bool precedes(const struct listing *listing, const char *a, const char *b)
{
    return (listing->request.range == LIST_NAMES_UP ? strverscmp(a, b) : strverscmp(b, a)) < 0;
}

static bool is_in_range(const struct listing *listing, const char *name)
{
    if (goes_by_name(listing))
        return !precedes(listing, name, listing->anchor) &&
               (!listing->cutoff || precedes(listing, name, listing->cutoff));
    return listing->request.range == LIST_FROM_START || listing->count ||
           strcmp(name, listing->anchor) == 0;
}

/* Makes room in a range by name: it drops the quarter that is furthest from the anchor. */
static int narrow_range(struct listing *listing)
{
    uint32_t count = listing->count;
    if (count < 2 || sort(listing) < 0)
        return -ENOMEM;
    uint32_t kept = count - 1 - count / 4;
    uint32_t place = listing->request.range == LIST_NAMES_UP ? kept : count - 1 - kept;
    free(listing->cutoff);
    if (!(listing->cutoff = strdup(listing_name(listing, listing->sorted[place]))))
        return -ENOMEM;
    listing->size = listing->count = 0;
    for (uint32_t rank = 0; rank < count; rank++) {
        const char *name = listing_name(listing, rank);
        size_t size = strlen(name) + 1;
        if (is_in_range(listing, name)) {
            memmove(listing->text + listing->size, name, size);
            listing->size += size;
            listing->count++;
        }
    }
    return 0;
}

/* The spare capacity of `text` is not charged: pages that are never touched take no memory. */
static int append(struct listing *listing, const char *name)
{
    size_t size = listing->size + strlen(name) + 1;
    size_t bytes = LISTING_OVERHEAD + size + ((size_t)listing->count + 1) * ENTRY_OVERHEAD;
    if (bytes > listing->request.max_bytes || (bytes > listing->charged && !charge(listing, bytes)))
        return -ENOSPC;
    if (size > listing->capacity) {
        char *text = realloc(listing->text, 2 * size);
        if (!text)
            return -ENOMEM;
        listing->text = text;
        listing->capacity = 2 * size;
    }
    memcpy(listing->text + listing->size, name, size - listing->size);
    listing->size = size;
    listing->count++;
    return 0;
}

bool listing_add(struct listing *listing, const char *name)
{
    if (listing->count == listing->request.max_entries) {
        listing->has_more = true;
        return false;
    }
    listing->scanned++;
    while (is_in_range(listing, name) && append(listing, name) < 0) {
        listing->has_more = listing->is_full = true;
        if (!goes_by_name(listing) || narrow_range(listing) < 0)
            return false;
    }
    return true;
}

void listing_finish(struct listing *listing)
{
    char *fitted = listing->size ? realloc(listing->text, listing->size) : NULL;
    if (fitted) {
        listing->text = fitted;
        listing->capacity = listing->size;
    }
    if (sort(listing) < 0)
        listing->count = 0;
}

int listing_find(const struct listing *listing, const char *name)
{
    for (uint32_t low = 0, high = listing->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int order = strverscmp(name, listing_name(listing, listing->sorted[middle]));
        if (order == 0)
            return (int)middle;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return -ENOENT;
}
