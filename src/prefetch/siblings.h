/* The predictor that guesses from directories: a job that has used some files of one is likely to
 * use their siblings, and as much of each. Guesses earn more budget when they are used, and use it
 * up when they are not.
 *
 * No number or size of directories ends the guessing. Beyond the limits below, the directories that
 * the job has left are forgotten, and large ones are listed a stretch at a time. */
#pragma once

#include "prefetch/predictor.h"

enum {
    SIBLINGS_DIRS = 1 << 14,
    SIBLINGS_LISTING_BYTES = 6 * MIB,     /* for all listings together */
    SIBLINGS_STRETCH_BYTES = 5 * MIB / 2, /* for one, which is about 100,000 entries */
};

/* What a miss is taken to cost, in bytes that could have been fetched in parallel meanwhile. */
enum { MISS_WORTH = 16 * MIB };

struct siblings;

/* NULL if memory runs out. */
struct siblings *siblings_new(struct index_view index);
void siblings_free(struct siblings *siblings);

enum dir_event {
    SAW_USE,     /* a file is opened or looked at for the first time */
    SAW_OPEN,    /* opened for the first time */
    SAW_HIT,     /* a guess is used */
    SAW_MISS,    /* a read had to go to the storage */
    SAW_DEPTH,   /* more of a file is read than a peek holds */
    SAW_REVISIT, /* a file is opened again, to read another part of it */
    SAW_WHOLE,   /* a file has turned out to be wanted whole */
};

/* Counts an event towards the directory of `name`, a file of `size` bytes. */
void siblings_observe(struct siblings *siblings, enum dir_event what, handle_t name, uint64_t size);

/* Whether a directory is to be listed. If so, `task` is its TASK_LIST. */
bool siblings_next_listing(struct siblings *siblings, struct task *task);

/* Takes such a task back, with its listing finished. */
void siblings_listed(struct siblings *siblings, const struct task *task);

/* Whether there is a guess. With `only_soon`, it passes over directories that the job shuffles. */
bool siblings_guess(struct siblings *siblings, bool only_soon, struct guess *guess);

/* Whether a file that the job has reached before any guess did is likely to be wanted whole. If so,
 * it is paid for as a guess. */
bool siblings_guess_whole(struct siblings *siblings, handle_t name, uint64_t size);
