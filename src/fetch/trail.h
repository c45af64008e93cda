/* What a job asks of the storage that no copy can answer: folders, and code that the loader opens.
 * A program that starts again asks the same in the same order. Asking first, in parallel, puts the
 * answers in the client's own caches, which is all that this does.
 *
 * Names that do not exist are left out. A client that had been told so early would go on saying so
 * after another node has made them. */
#pragma once

#include "fetch/follower.h"
#include "fetch/policy.h"

enum { TRAIL_LENGTH = 4096 };

struct trail_step {
    uint32_t name;
    bool is_gone;
    bool is_code, is_cold; /* the latter if its pages have not been read in this run */
};

/* Starts as all zeros. */
struct trail {
    struct trail_step steps[TRAIL_LENGTH];
    uint32_t count;
    struct follower follower;
};

/* Returns 1 + the step's place, or 0 if the trail is full. */
uint16_t trail_add(struct trail *trail, struct trail_step step);

bool trail_take(struct trail *trail, struct task *task);
