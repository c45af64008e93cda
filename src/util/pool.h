/* The one thread pool, for doing many slow things at once.
 *
 * pool_run is for work that is known in advance. For work that turns up over time, a struct pool
 * has no queue of its own: its threads ask the owner for work, under a lock that also guards the
 * owner's state. Each thread that finds work starts the next, so an idle pool costs no thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum { POOL_MAX_THREADS = 80 };

/* Calls `work` for each index below `count`, in up to `threads` threads, of which the caller is
 * one. It returns when all calls have. */
void pool_run(size_t count, unsigned threads, void (*work)(void *context, size_t index),
              void *context);

/* A step is called with the lock held. It does one piece of work between pool_unlock and
 * pool_relock, or returns false at once if there is none. */
typedef bool pool_step(void *context);

struct pool {
    pthread_mutex_t lock; /* over the rest, and whatever `step` looks at */
    pthread_cond_t wanted;
    pool_step *step;
    void *context;
    unsigned max, started, idle;
    unsigned working; /* threads that are between pool_unlock and pool_relock */
    bool is_waking;   /* a thread is on its way to look for work */
    bool is_stopped;  /* no further step begins; the owner may set this */
    bool is_ending;   /* pool_stop is waiting for the threads */
    pthread_t threads[POOL_MAX_THREADS];
};

/* Sets up a pool of at most `max` threads, and starts none. */
void pool_init(struct pool *pool, unsigned max, pool_step *step, void *context);

/* Sends a thread to look for work. The lock must be held. If `started` is still 0 afterwards, no
 * thread could be made. */
void pool_wake(struct pool *pool);

/* These bracket the slow part of a step. The first sends another thread to look for more work. */
void pool_unlock(struct pool *pool);
void pool_relock(struct pool *pool);

/* Waits for the steps that are under way, and ends the threads. The lock must not be held. */
void pool_stop(struct pool *pool);
