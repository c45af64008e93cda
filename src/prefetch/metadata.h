/* What a job asks of the storage that no copy can answer: directories, and code that the loader
 * opens. A program that starts again asks the same in the same order. Asking first, in parallel,
 * puts the answers in the client's own caches, which is all that this does.
 *
 * Names that do not exist are left out. A client that had been told so early would go on saying so
 * after another node has made them. */
#pragma once

#include "prefetch/lookahead.h"
#include "prefetch/policy.h"

enum { METADATA_PREFETCH_LENGTH = 4096 };

struct metadata_prefetch_step {
    uint32_t name;
    bool is_gone;
    bool is_code, is_cold; /* the latter if its pages have not been read in this run */
};

/* Starts as all zeros. */
struct metadata_prefetch {
    struct metadata_prefetch_step steps[METADATA_PREFETCH_LENGTH];
    uint32_t count;
    struct lookahead lookahead;
};

/* Returns 1 + the step's place, or 0 if the trail is full. */
uint16_t metadata_prefetch_add(struct metadata_prefetch *metadata_prefetch,
                               struct metadata_prefetch_step step);

bool metadata_prefetch_take(struct metadata_prefetch *metadata_prefetch, struct task *task);
