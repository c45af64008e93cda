/* The fetch engine: threads that carry out tasks (tasks.h), as many at a time as the storage can
 * take (throttle.h). It decides nothing about what to fetch. Its threads ask a producer for that:
 * prefetch/helper.c for a run, and stage/staging.c for `hither stage`. */
#pragma once

#include "cache/quota.h"
#include "fetch/scope.h"
#include "fetch/tasks.h"
#include "fetch/throttle.h"
#include "util/pool.h"

/* What the settings and the node allow a command that fills the cache. */
struct engine_plan {
    struct cache *cache;
    struct cache_limits limits;
    bool limits_given;      /* by the user, so the cache may be over them already */
    bool tests_cache_speed; /* fill the cache only if it proves faster than the storage */
    uint64_t memory;        /* the job's limit */
    struct mounts *mounts;
    struct scope_rules rules;
    const char *state;    /* the state directory, or NULL */
    char *const *command; /* the job's, which names its history */
};

/* A window in front of a reader takes at most one part in this many of the job's memory. */
enum { MEMORY_SHARE = 32 };

/* The memory for one part of the helper's work. That is a fortieth of the job's `memory`, or
 * `usual` if that is more, but never over an eighth. */
static inline uint64_t memory_share(uint64_t memory, uint64_t usual)
{
    return min_u64(memory / 8, max_u64(usual, memory / 40));
}

/* Where tasks come from. Each function is called with the engine's lock held. */
struct producer {
    void *context;
    /* Whether there is a task that is at least as urgent as `least`. If so, it is in `task`. A
     * range may be `max_length` bytes long, which is a multiple of BLOCK_SIZE. */
    bool (*next)(void *context, enum urgency least, uint32_t max_length, struct task *task);
    /* Receives what came of a task. */
    void (*done)(void *context, const struct task *task, const struct task_report *report);
    /* May be NULL. It is asked before `next`, whatever the throttle says, and does one piece of the
     * producer's own work in the manner of a pool_step. */
    bool (*maintain)(void *context);
};

struct engine {
    struct fetcher fetcher;
    struct producer producer;
    unsigned max_buffers; /* in use at a time, apart from those for what the job is about to read */
    char *memory;         /* of all buffers */

    /* Its lock is over the throttle, the run's `in_flight` and the producer's state. The producer
     * calls pool_wake when it has new work, and sets `is_stopped` at the end. */
    struct pool pool;
    struct throttle throttle;
    char
        *buffers[POOL_MAX_THREADS]; /* the free ones, from `buffers_taken` on; NULL if never used */
    unsigned buffers_taken;
};

/* Sets up an engine, which takes over `mounts`. Returns 0 or -ENOMEM. Threads may hang in the
 * storage, so nobody waits for them, and the engine and its producer must never be freed. */
int engine_init(struct engine *engine, const struct engine_plan *plan, struct mounts *mounts,
                struct quota *quota, struct producer producer);
