/* Renewing the checks of files in use before they run out, so that the job does not have to. */
#pragma once

#include "prefetch/policy.h"

enum { RECHECK_QUEUE = 512 };

struct recheck {
    size_t cursor;
    uint64_t last_sweep;
    uint32_t due[RECHECK_QUEUE];
    uint32_t due_count;
};

/* Looks at the next stretch of the files that the job has used. To be called often. */
void recheck_sweep(struct recheck *recheck, const struct policy *policy, struct shm *shm,
                   struct run *run);

/* A name to renew, or 0. */
uint32_t recheck_take(struct recheck *recheck);

/* Does so. This asks the server. */
void recheck_renew(struct shm *shm, struct run *run, uint32_t name);

/* Whether a name's check has run out or is about to, and nobody is renewing it. */
bool recheck_is_due(struct shm *shm, const struct run *run, uint32_t name);
