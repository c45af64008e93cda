#include "shm/events.h"

/* How often the helper looks at a cell that is taken but not filled, before it assumes that the
 * process was killed in between. */
enum { MAX_STALLS = 8 };

/* Any event ends a long sleep, but only an urgent one a short sleep. */
enum { AWAKE, SLEEP_SHORT, SLEEP_LONG, SHORT_SLEEP_MAX = 10 * MILLISECOND };

#define PUT(cell, value) atomic_store_explicit(&(cell), value, memory_order_relaxed)
#define GET(cell) atomic_load_explicit(&(cell), memory_order_relaxed)

void event_wake(struct run *run)
{
    if (atomic_exchange(&run->events.helper_asleep, AWAKE) != AWAKE)
        futex_wake(&run->events.helper_asleep);
}

bool event_post(struct run *run, const struct event *event, bool urgent)
{
    uint32_t at = run->events.head;
    uint32_t queued;
    do {
        queued = at - run->events.tail;
        if ((int32_t)queued >= RUN_EVENTS) {
            run->events.has_dropped = true;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&run->events.head, &at, at + 1));

    struct event_cell *cell = &run->events.cells[at % RUN_EVENTS];
    PUT(cell->kind, event->kind);
    PUT(cell->flags, event->flags);
    PUT(cell->name, event->name);
    PUT(cell->offset, event->offset);
    PUT(cell->length, event->length);
    PUT(cell->streak, event->streak);
    cell->sequence = at + 1;
    uint32_t sleep = run->events.helper_asleep;
    if (sleep == SLEEP_LONG || (sleep == SLEEP_SHORT && (urgent || queued >= RUN_EVENTS / 4)))
        event_wake(run);
    return true;
}

static bool ready(struct run *run)
{
    uint32_t at = run->events.tail;
    return run->events.cells[at % RUN_EVENTS].sequence == at + 1;
}

bool event_take(struct run *run, struct event *event, uint32_t *stalls)
{
    while (!ready(run)) {
        if (run->events.tail == run->events.head || ++*stalls < MAX_STALLS)
            return false;
        *stalls = 0;
        run->events.tail++;
    }
    const struct event_cell *cell = &run->events.cells[run->events.tail % RUN_EVENTS];
    *event = (struct event){
        .kind = (enum event_kind)GET(cell->kind),
        .flags = GET(cell->flags),
        .name = GET(cell->name),
        .offset = GET(cell->offset),
        .length = GET(cell->length),
        .streak = GET(cell->streak),
    };
    *stalls = 0;
    run->events.tail++;
    return true;
}

void event_wait(struct run *run, usec_t timeout)
{
    uint32_t sleep = timeout > SHORT_SLEEP_MAX ? SLEEP_LONG : SLEEP_SHORT;
    run->events.helper_asleep = sleep;
    if (!ready(run) && !run->finishing && run->scouts.looks_wanted == run->scouts.looks_made)
        (void)futex_wait(&run->events.helper_asleep, sleep, timeout);
    run->events.helper_asleep = AWAKE;
}
