/* Renewing the checks of files that the job keeps coming back to, before they run out, so that the
 * job does not have to. Unlike renewal.h, this goes by the clock and not by the job's order. */
#pragma once

#include "prefetch/tracker.h"
#include "shm/shm.h"

enum { RECHECK_QUEUE = 512 };

/* Starts as all zeros. It is under the engine's lock. */
struct recheck {
    uint32_t cursor; /* a place in the list of uses */
    usec_t last_sweep;
    uint32_t due[RECHECK_QUEUE]; /* names to renew, which this run has claimed as their checker */
    uint32_t due_count;
};

/* Looks at the next few of the files that the job has used. It is to be called often. */
void recheck_sweep(struct recheck *recheck, const struct tracker *tracker, struct shm *shm,
                   struct run *run);

/* Whether a name's check has run out or is about to, and nobody is renewing it. */
bool recheck_is_due(struct shm *shm, const struct run *run, uint32_t name);
