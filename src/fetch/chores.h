/* The helper's work that is not the policy's: when each chore is due, and doing it. Each is done by
 * one thread at a time. */
#pragma once

#include "fetch/crew.h"
#include "fetch/engine.h"
#include "fetch/history.h"
#include "fetch/tasks.h"

enum chore {
    CHORE_RECALL = 1,
    CHORE_TIDY = 2,
    CHORE_ENFORCE = 4,
    CHORE_DOUBT = 8,
    CHORE_SYNC = 16,
    CHORE_CODE = 32,
};

struct chores {
    const struct engine_plan *plan;
    const struct tools *tools;
    struct history *history;
    uint64_t tidied, synced; /* the main thread's */

    struct crew *crew; /* its lock is over the rest */
    struct policy *policy;
    unsigned due, running;
    uint64_t reads, quickest_read;
    bool has_looked; /* the job, since its code was last looked for */
    uint64_t coded, code_pause;
    uint32_t code_cursor;
};

void chores_init(struct chores *chores, const struct engine_plan *plan, const struct tools *tools,
                 struct crew *crew, struct policy *policy, struct history *history);

/* Without the lock. Returns what to schedule. */
unsigned chores_poll(struct chores *chores, uint64_t now);

/* The rest are called with the lock. */
void chores_schedule(struct chores *chores, unsigned polled, uint64_t now);

/* A read of the storage took this long. */
void chores_saw_read(struct chores *chores, uint64_t time);

static inline unsigned chores_waiting(const struct chores *chores)
{
    return chores->due & ~chores->running;
}

/* Does the first of those, and lets go of the lock meanwhile. */
void chores_do_next(struct chores *chores);

/* Whether `pause` has passed since `*last`, which then becomes now. */
static inline bool is_time(uint64_t *last, uint64_t pause, uint64_t now)
{
    if (now < *last + pause)
        return false;
    *last = now;
    return true;
}
