/* The helper's work that is not the policy's: when each piece of it is due, and doing it. The
 * engine's threads do it ahead of any task, and one thread at a time does each kind. */
#pragma once

#include "fetch/engine.h"
#include "prefetch/history.h"
#include "prefetch/policy.h"

enum { RECHECK_QUEUE = 512 };

/* The renewal of checks before they run out, so that the job does not have to make them. */
struct recheck {
    uint32_t cursor; /* a place in the list of uses */
    usec_t last_sweep;
    handle_t due[RECHECK_QUEUE]; /* names to renew, which this run has claimed as their checker */
    uint32_t due_count;
};

struct maintenance {
    const struct engine_plan *plan;
    struct engine *engine;
    usec_t tidied, synced, paced;           /* the main thread's */
    struct history history, program, order; /* of whichever thread is loading or saving each */

    /* The rest is under the engine's lock. */
    struct policy *policy;
    unsigned due, running; /* sets of enum maintenance_kind */
    struct recheck recheck;
    uint64_t reads;
    usec_t quickest_read;
    usec_t storing_retried;
    bool has_saved_history, has_sought_order, has_fd_store;
};

/* Sets it up, and starts the thread that watches the cache's disk. */
void maintenance_init(struct maintenance *maintenance, const struct engine_plan *plan,
                      struct engine *engine, struct policy *policy);

/* Wakes a thread for whatever is due. The main thread calls it often, without the lock. */
void maintenance_tick(struct maintenance *maintenance, usec_t now);

/* Saves the history, unless that has been done. It is called without the lock. */
void maintenance_save_history(struct maintenance *maintenance);

/* The same for the order of the job's accesses. */
void maintenance_save_order(struct maintenance *maintenance);

/* Reports how long a read of the storage took. It is called with the lock. */
void maintenance_saw_read(struct maintenance *maintenance, usec_t time);

/* Does one piece of work, if any is due, in the manner of a pool_step. */
bool maintenance_step(struct maintenance *maintenance);

/* Whether a name's check has run out or is about to, and nobody is renewing it. */
bool recheck_is_due(struct shm *shm, const struct run *run, handle_t name);

/* Whether `pause` has passed since `*last`, which then becomes `now`. */
static inline bool is_time(usec_t *last, usec_t pause, usec_t now)
{
    if (now < *last + pause)
        return false;
    *last = now;
    return true;
}
