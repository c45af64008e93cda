#include "ship/sequence.h"

#include "ship/inspect.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static bool is_empty(const struct parcel *parcel)
{
    return S_ISREG(parcel->local.mode) && !parcel->size;
}

static int by_change(const void *left, const void *right)
{
    const struct parcel *a = *(struct parcel *const *)left;
    const struct parcel *b = *(struct parcel *const *)right;
    if (a->changed != b->changed)
        return a->changed < b->changed ? -1 : 1;
    if (is_empty(a) != is_empty(b))
        return is_empty(a) ? 1 : -1;
    if (a->depth != b->depth)
        return a->depth > b->depth ? -1 : 1;
    return a->ino != b->ino ? (a->ino < b->ino ? -1 : 1) : strcmp(a->path, b->path);
}

/* Sets `earliest[i]` to the first birth among the closed files with content from `i` on. Only those
 * that were begun before some empty file ahead of them matter, and only they are looked at. */
static void find_earliest(const struct batch *batch, struct parcel **parcels, size_t count,
                          int64_t *earliest)
{
    int64_t last_sign = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        const struct parcel *parcel = parcels[i];
        last_sign = is_empty(parcel) ? parcel->changed : last_sign;
        earliest[i] = parcel->size && parcel->born <= last_sign &&
                              file_has_writer(batch->shipment->from, parcel->path) <= 0
                          ? parcel->born
                          : INT64_MAX;
    }
    earliest[count] = INT64_MAX;
    for (size_t i = count; i-- > 0;)
        earliest[i] = earliest[i + 1] < earliest[i] ? earliest[i + 1] : earliest[i];
}

/* Moves each empty file to just after the last file that was begun before it. */
static bool postpone_signs(const struct batch *batch, struct parcel **parcels, size_t count)
{
    int64_t *earliest = calloc(count + 1, sizeof *earliest);
    struct parcel **signs = calloc(count + 1, sizeof(struct parcel *));
    bool fine = earliest && signs;
    if (fine)
        find_earliest(batch, parcels, count, earliest);
    for (size_t i = 0, placed = 0, first = 0, end = 0; fine && i < count; i++) {
        if (is_empty(parcels[i]))
            signs[end++] = parcels[i];
        else
            parcels[placed++] = parcels[i];
        while (first < end && signs[first]->changed < earliest[i + 1])
            parcels[placed++] = signs[first++];
    }
    free(earliest);
    free(signs);
    return fine;
}

bool sequence_of(const struct batch *batch, struct parcel ***parcels, size_t *count)
{
    const struct inventory *inventory = &batch->shipment->inventory;
    *count = 0;
    if (!(*parcels = calloc(inventory->count, sizeof(struct parcel *))))
        return false;
    for (size_t i = 1; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        if (parcel_is_pending(parcel) && (!parcel->is_last || batch->takes_last) &&
            !(S_ISDIR(parcel->local.mode) && parcel->children))
            (*parcels)[(*count)++] = parcel;
    }
    qsort(*parcels, *count, sizeof(struct parcel *), by_change);
    return postpone_signs(batch, *parcels, *count);
}

bool are_peers(const struct parcel *a, const struct parcel *b)
{
    const char *left = a->path, *right = b->path;
    for (;; left++, right++) {
        size_t left_digits = strspn(left, DIGITS), right_digits = strspn(right, DIGITS);
        left += left_digits;
        right += right_digits;
        if (!left_digits != !right_digits || *left != *right)
            return false;
        if (!*left)
            return is_empty(a) == is_empty(b);
    }
}
