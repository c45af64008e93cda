/* The blocks of partial copies: which are present, and which a helper is fetching.
 *
 * A helper claims a block, writes it to the copy, marks it present and gives up the claim, in that
 * order. The index may forget that a block is present, and it is then fetched again. Claims only
 * keep two helpers from fetching the same block, so a mistake about one costs speed alone. All
 * accesses are sequentially consistent. */
#pragma once

#include "shm/files.h"

enum {
    BLOCK_SIZE = 128 * KIB,
    SMALL_FILE = 2 * BLOCK_SIZE, /* as quick to fetch whole as in part */
};

extern const struct table_kind blocks_table;

static inline uint64_t blocks_in(uint64_t bytes)
{
    return (bytes + BLOCK_SIZE - 1) / BLOCK_SIZE;
}

/* The first block from `first` on that is not present, or `end` if all before that are. */
uint64_t blocks_first_missing(const struct file *file, uint64_t first, uint64_t end);

static inline bool block_is_present(const struct file *file, uint64_t block)
{
    return blocks_first_missing(file, block, block + 1) > block;
}

/* How many of the file's blocks are present, and whether all are. */
uint64_t blocks_present(const struct file *file);
bool blocks_are_all_present(const struct file *file);

/* Sets the bit of each present block in a bitmap of zeros, whose bytes fill from the lowest bit. */
void blocks_to_bitmap(const struct file *file, uint8_t *bitmap);

/* Marks the blocks from `first` up to `end` as present. */
void blocks_add(const struct file *file, uint64_t first, uint64_t end);

/* Claims a block for the helper of `run`. False if it is present, or on its way already. */
bool block_claim(const struct file *file, uint64_t block, const struct run *run);

/* Gives up the run's claims on the blocks from `first` up to `end`, and wakes those who wait. */
void blocks_unclaim(const struct file *file, uint64_t first, uint64_t end, const struct run *run);

/* Whether a helper that is still at work has claimed the block. */
bool block_is_on_its_way(const struct file *file, uint64_t block, usec_t now);
