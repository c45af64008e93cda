/* The helper's work that is not the policy's: when each chore is due, and doing it. Each is done by
 * one thread at a time. */
#pragma once

#include "fetch/tasks.h"
#include "prefetch/engine.h"
#include "prefetch/history.h"
#include "util/pool.h"

enum maintenance_task {
    MAINTAIN_RECALL = 1,
    MAINTAIN_TIDY = 2,
    MAINTAIN_ENFORCE = 4,
    MAINTAIN_DOUBT = 8,
    MAINTAIN_SYNC = 16,
    MAINTAIN_CODE = 32,
};

struct maintenance {
    const struct engine_plan *plan;
    const struct tools *tools;
    struct history *history;
    uint64_t tidied, synced; /* the main thread's */

    struct pool *workers; /* its lock is over the rest */
    struct policy *policy;
    unsigned due, running;
    uint64_t reads, quickest_read;
    bool has_looked; /* the job, since its code was last looked for */
    uint64_t coded, code_pause;
    uint32_t code_cursor;
};

void maintenance_init(struct maintenance *maintenance, const struct engine_plan *plan,
                      const struct tools *tools, struct pool *workers, struct policy *policy,
                      struct history *history);

/* Without the lock. Returns what to schedule. */
unsigned maintenance_poll(struct maintenance *maintenance, uint64_t now);

/* The rest are called with the lock. */
void maintenance_schedule(struct maintenance *maintenance, unsigned polled, uint64_t now);

/* A read of the storage took this long. */
void maintenance_saw_read(struct maintenance *maintenance, uint64_t time);

static inline unsigned maintenance_waiting(const struct maintenance *maintenance)
{
    return maintenance->due & ~maintenance->running;
}

/* Does the first of those, and lets go of the lock meanwhile. */
void maintenance_do_next(struct maintenance *maintenance);

/* Whether `pause` has passed since `*last`, which then becomes now. */
static inline bool is_time(uint64_t *last, uint64_t pause, uint64_t now)
{
    if (now < *last + pause)
        return false;
    *last = now;
    return true;
}
