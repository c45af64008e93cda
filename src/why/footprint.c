#include "why/footprint.h"

#include <math.h>

/* With no count of opens, this many times what was seen is all that is believed. */
enum { MAX_UNSEEN = 16 };

void footprint_add(struct footprint *footprint, uint64_t hash, uint64_t size)
{
    if (footprint->seen >= FOOTPRINT_SLOTS * 3 / 4)
        return;
    size_t slot = hash % FOOTPRINT_SLOTS;
    while (footprint->visits[slot] && footprint->hashes[slot] != hash)
        slot = (slot + 1) % FOOTPRINT_SLOTS;
    footprint->hashes[slot] = hash;
    if (footprint->visits[slot] == 0) {
        footprint->seen++;
        footprint->seen_once++;
        footprint->bytes += size;
    } else if (footprint->visits[slot] == 1) {
        footprint->seen_once--;
        footprint->seen_twice++;
    } else if (footprint->visits[slot] == 2) {
        footprint->seen_twice--;
    } else {
        return;
    }
    footprint->visits[slot]++;
}

/* The Chao1 estimator: the more files were seen just once, the more were never seen. */
void footprint_estimate(const struct footprint *footprint, uint64_t opens, struct record_work *out)
{
    double seen = (double)footprint->seen;
    double once = (double)footprint->seen_once;
    double files = seen + once * (once - 1) / (2 * ((double)footprint->seen_twice + 1));
    files = fmax(seen, fmin(files, opens ? (double)opens : seen * MAX_UNSEEN));
    out->files = (uint64_t)files;
    out->footprint = seen > 0 ? (uint64_t)fmin((double)footprint->bytes * files / seen, 1e18) : 0;
}
