/* The helper at work: it feeds the job's events to the policy, and the policy's tasks to its
 * threads. */
#pragma once

#include "cache/quota.h"
#include "fetch/scope.h"

struct engine_plan {
    struct cache *cache;
    struct cache_limits limits;
    bool limits_given; /* by the user, so the cache may be over them already */
    bool doubt_disk;   /* use the cache only if it proves faster than the storage */
    uint64_t memory;   /* the job's limit */
    struct mounts *mounts;
    struct scope_rules rules;
    const char *state;
    char *const *command;
};

/* Serves the run until it is finishing, and leaves its outcome in the shared index. Threads may
 * still be waiting for the storage then, so the process must exit. */
void engine_run(const struct engine_plan *plan);
