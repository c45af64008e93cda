#include "fetch/engine.h"

#include "fetch/sources.h"
#include "shm/runs.h"

#include <errno.h>

enum {
    MIN_TASKS = 4,
    MAX_TASKS = 64,
    SPARE_THREADS = 8,          /* for what the job is waiting for, and for maintenance */
    NODE_IN_FLIGHT = 96 * MIB,  /* for all runs together */
    LOOKUP_WEIGHT = BLOCK_SIZE, /* the bytes that a task counts as if it is all round trips */
};

static bool next_task(struct engine *engine, struct task *task)
{
    const struct cache *cache = engine->fetcher.cache;
    uint64_t in_flight = cache->run->helper.in_flight;
    uint64_t limit = engine->throttle.limit;
    bool has_room = throttle_admits(&engine->throttle, in_flight) &&
                    engine->pool.working < engine->max_tasks &&
                    (!in_flight || runs_in_flight(cache->shm) < NODE_IN_FLIGHT);
    /* What the job waits for may pass a queue of guesses, but not make the queue much longer. */
    if (!has_room && in_flight >= limit + limit / 4 + BLOCK_SIZE)
        return false;
    return engine->producer.next(engine->producer.context,
                                 has_room ? URGENCY_GUESS : URGENCY_AWAITED,
                                 throttle_request_size(&engine->throttle), task);
}

static void run_task(struct engine *engine, const struct task *task, void *buffer)
{
    const struct cache *cache = engine->fetcher.cache;
    uint64_t weight = task->kind == TASK_RANGE ? task->length : LOOKUP_WEIGHT;
    cache->run->helper.in_flight += weight;
    pool_unlock(&engine->pool);
    usec_t began = shm_now(cache->shm);
    struct task_report report = task_run(&engine->fetcher, task, buffer);
    pool_relock(&engine->pool);
    cache->run->helper.in_flight -= weight;
    if (report.asked_server)
        throttle_done(&engine->throttle, weight, began, shm_now(cache->shm));
    engine->producer.done(engine->producer.context, task, &report);
}

static bool step(void *context, void *buffer)
{
    struct engine *engine = context;
    struct task task;
    if (engine->producer.maintain && engine->producer.maintain(engine->producer.context))
        return true;
    if (!next_task(engine, &task))
        return false;
    run_task(engine, &task, buffer);
    return true;
}

int engine_init(struct engine *engine, const struct engine_plan *plan, struct mounts *mounts,
                struct quota *quota, struct producer producer)
{
    struct cache *cache = plan->cache;
    struct scope *scope = scope_new(cache->shm, cache->run, mounts, plan->rules);
    uint64_t buffers = plan->memory / MEMORY_SHARE / MAX_REQUEST;
    *engine = (struct engine){
        .fetcher = {cache, quota, scope ? sources_new(cache, scope) : NULL},
        .producer = producer,
        .max_tasks = (unsigned)max_u64(MIN_TASKS, min_u64(MAX_TASKS, buffers)),
    };
    throttle_init(&engine->throttle, (uint64_t)engine->max_tasks * MAX_REQUEST);
    pool_init(&engine->pool, engine->max_tasks + SPARE_THREADS, MAX_REQUEST, step, engine);
    return quota && engine->fetcher.sources ? 0 : -ENOMEM;
}
