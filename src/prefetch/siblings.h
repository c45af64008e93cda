/* Guessing from directories: a job that has used some files of one is likely to use their siblings,
 * and as much of each. Guesses earn more budget when they are used, and use it up when they are
 * not. */
#pragma once

#include "prefetch/policy.h"

/* What a miss is reckoned to cost, in bytes that could have been fetched in parallel meanwhile. */
enum { MISS_WORTH = 16 * MIB };

struct siblings;

struct siblings *siblings_new(void);
void siblings_free(struct siblings *siblings);

/* The number of the directory that holds `path`, or 0. `path` must outlive `siblings`. */
uint32_t siblings_dir(struct siblings *siblings, const char *path);

enum sighting {
    SAW_USE,     /* a file is opened or looked at for the first time */
    SAW_OPEN,    /* opened for the first time */
    SAW_HIT,     /* a guess is used */
    SAW_MISS,    /* a read had to go to the storage */
    SAW_DEPTH,   /* more of a file is read than a peek holds */
    SAW_REVISIT, /* a file is opened again, to read another part of it */
    SAW_WHOLE,   /* a file has turned out to be wanted whole */
};

/* `size` is the file's. `path` must outlive `siblings`. */
void siblings_saw(struct siblings *siblings, uint32_t dir, enum sighting what, const char *path,
                  uint64_t size);

bool siblings_next_listing(struct siblings *siblings, struct task *task);
void siblings_listed(struct siblings *siblings, uint32_t dir, struct listing listing);

struct guess {
    char path[SHORT_PATH_MAX];
    enum extent extent;
    uint64_t max_size; /* a larger file is not like the others, and only its head is wanted */
    bool soon;         /* the job is about to get there, so even the page cache would keep it */
};

/* With `only_soon`, passes over directories that the job goes through in no order. */
bool siblings_guess(struct siblings *siblings, bool only_soon, struct guess *guess);
