/* The predictor of what no copy can answer: lookups of directories, and the code that the loader
 * opens. A program that starts again asks for the same in the same order. Asking first, and in
 * parallel, puts the answers in the client's own caches, which is all that this does.
 *
 * Names that do not exist are left out. A client that had learned so early would go on saying so
 * after another node has made them. */
#pragma once

#include "prefetch/predictor.h"

/* Names beyond this many are not prefetched. */
enum { METADATA_STEPS = 4096 };

struct metadata_step {
    handle_t name;
    bool is_gone;
    bool is_code;
    bool is_cold; /* code whose pages have not been read in this run */
};

/* Starts as all zeros. Places count from 1. */
struct metadata_prefetch {
    struct metadata_step steps[METADATA_STEPS]; /* in the order in which they were first seen */
    uint16_t places[2 * METADATA_STEPS];        /* a hash table, by name */
    uint32_t count;
    struct metadata_window {
        uint32_t position;      /* where the job last waited */
        uint32_t window, taken; /* how many steps beyond that may be taken, and have been */
    } ahead;
};

/* Appends a step, unless its name has one. Returns whether it did. */
bool metadata_add(struct metadata_prefetch *prefetch, struct metadata_step step);

/* The job is about to begin at the first step. */
void metadata_start(struct metadata_prefetch *prefetch);

/* The job has waited for this name. */
void metadata_waited(struct metadata_prefetch *prefetch, handle_t name);

/* Whether there is a step to take ahead of the job. If so, `task` is its TASK_TOUCH. */
bool metadata_next(struct metadata_prefetch *prefetch, struct task *task);

/* Receives the result of such a task. */
void metadata_done(struct metadata_prefetch *prefetch, const struct task *task,
                   enum task_result result);
