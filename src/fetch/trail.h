/* What a job asks of the storage that no copy can answer: folders, names that do not exist, and
 * code that the loader opens. A program that starts again asks the same in the same order. Asking
 * first, in parallel, puts the answers in the client's own caches, which is all that this does. */
#pragma once

#include "fetch/policy.h"

enum { TRAIL_LENGTH = 4096 };

struct trail_step {
    uint32_t name;
    bool is_code, is_cold; /* the latter if its pages have not been read in this run */
};

/* Starts as all zeros. */
struct trail {
    struct trail_step steps[TRAIL_LENGTH];
    uint32_t count;
    uint32_t position;          /* just after the step that the job last waited for */
    uint32_t window, next, end; /* the steps to take ahead of it */
};

/* Returns 1 + the step's place, or 0 if the trail is full. */
uint16_t trail_add(struct trail *trail, struct trail_step step);

/* The job has had to wait at this place, as trail_add gave it. */
void trail_waited(struct trail *trail, uint16_t place);

bool trail_take(struct trail *trail, struct task *task);
