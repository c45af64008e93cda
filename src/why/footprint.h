/* How many files a job uses, and their size, from the few that it is seen waiting for. */
#pragma once

#include "why/record.h"

enum { FOOTPRINT_SLOTS = 1 << 14 };

/* Starts as all zeros. */
struct footprint {
    uint64_t hashes[FOOTPRINT_SLOTS];
    uint8_t visits[FOOTPRINT_SLOTS];
    uint64_t seen, seen_once, seen_twice, bytes;
};

/* One visit: the job has come to this file from another. */
void footprint_add(struct footprint *footprint, uint64_t hash, uint64_t size);

/* Sets `files` and `footprint`. There are no more files than `opens`, if that is not 0. */
void footprint_estimate(const struct footprint *footprint, uint64_t opens, struct record_work *out);
