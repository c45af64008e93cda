#include "util/pool.h"

#include <stdatomic.h>

enum { STACK_SIZE = 512 * 1024 };

void pool_init(struct pool *pool, unsigned max, pool_step *step, void *context)
{
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .wanted = PTHREAD_COND_INITIALIZER,
                          .step = step,
                          .context = context,
                          .max = max < POOL_MAX_THREADS ? max : POOL_MAX_THREADS};
}

static bool start_thread(struct pool *pool, void *(*body)(void *), void *argument)
{
    if (pool->started >= pool->max)
        return false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    bool started = pthread_create(&pool->threads[pool->started], &attributes, body, argument) == 0;
    pthread_attr_destroy(&attributes);
    pool->started += started;
    return started;
}

static void *take_steps(void *argument)
{
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    pool->is_waking = false;
    while (!pool->is_ending) {
        if (!pool->is_stopped && pool->step(pool->context))
            continue;
        pool->idle++;
        while (!pool->is_waking && !pool->is_ending)
            pthread_cond_wait(&pool->wanted, &pool->lock);
        pool->is_waking = false;
        pool->idle--;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void pool_wake(struct pool *pool)
{
    if (pool->is_waking || pool->is_stopped)
        return;
    pool->is_waking = pool->idle || start_thread(pool, take_steps, pool);
    pthread_cond_signal(&pool->wanted);
}

void pool_unlock(struct pool *pool)
{
    pool->working++;
    pool_wake(pool);
    pthread_mutex_unlock(&pool->lock);
}

void pool_relock(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->working--;
}

void pool_stop(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_stopped = pool->is_ending = true;
    pthread_cond_broadcast(&pool->wanted);
    pthread_mutex_unlock(&pool->lock);
    while (pool->started)
        pthread_join(pool->threads[--pool->started], NULL);
}

/* The work of pool_run. A counter hands it out, so its threads need no lock. */
struct batch {
    _Atomic size_t next;
    size_t count;
    void (*work)(void *context, size_t index);
    void *context;
};

static void *drain(void *argument)
{
    struct batch *batch = argument;
    for (size_t index; (index = batch->next++) < batch->count;)
        batch->work(batch->context, index);
    return NULL;
}

void pool_run(size_t count, unsigned threads, void (*work)(void *context, size_t index),
              void *context)
{
    struct batch batch = {0, count, work, context};
    struct pool pool;
    pool_init(&pool, threads ? threads - 1 : 0, NULL, NULL);
    while (batch.next + 1 < count && pool.started + 1 < count && start_thread(&pool, drain, &batch))
        continue;
    drain(&batch);
    pool_stop(&pool);
}
