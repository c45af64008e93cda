#include "fetch/engine.h"

#include "fetch/sources.h"
#include "shm/runs.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    MIN_TASKS = 4,
    MAX_TASKS = 64,
    USUAL_BUFFERS = 12 * MIB,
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
                    engine->pool.working < MAX_TASKS &&
                    (!in_flight || runs_in_flight(cache->shm) < NODE_IN_FLIGHT);
    /* What the job waits for may pass a queue of guesses, but not make the queue much longer. */
    if (!has_room && in_flight >= limit + limit / 4 + BLOCK_SIZE)
        return false;
    if (engine->buffers_taken >= engine->max_buffers + SPARE_THREADS)
        return false;
    enum urgency least = !has_room                                     ? URGENCY_AWAITED
                         : engine->buffers_taken < engine->max_buffers ? URGENCY_GUESS
                                                                       : URGENCY_FORESEEN;
    return engine->producer.next(engine->producer.context, least,
                                 throttle_request_size(&engine->throttle), task);
}

static uint64_t weight_of(const struct task *task)
{
    if (task->kind == TASK_HINT)
        return max_u64(access_bytes(&task->access), LOOKUP_WEIGHT / 4);
    return task->kind == TASK_RANGE ? task->length : LOOKUP_WEIGHT;
}

/* The buffer that was used last is taken first, so that few of them ever take memory. */
static char *take_buffer(struct engine *engine)
{
    unsigned place = engine->buffers_taken++;
    return engine->buffers[place] ? engine->buffers[place]
                                  : engine->memory + (size_t)place * MAX_REQUEST;
}

static void run_task(struct engine *engine, const struct task *task)
{
    const struct cache *cache = engine->fetcher.cache;
    uint64_t weight = weight_of(task);
    char *buffer = task_needs_buffer(task) ? take_buffer(engine) : NULL;
    cache->run->helper.in_flight += weight;
    pool_unlock(&engine->pool);
    usec_t began = shm_now(cache->shm);
    struct task_report report = task_run(&engine->fetcher, task, buffer);
    pool_relock(&engine->pool);
    cache->run->helper.in_flight -= weight;
    if (buffer)
        engine->buffers[--engine->buffers_taken] = buffer;
    if (report.asked_server)
        throttle_done(&engine->throttle, weight, began, shm_now(cache->shm));
    engine->producer.done(engine->producer.context, task, &report);
}

static bool step(void *context)
{
    struct engine *engine = context;
    struct task task;
    if (engine->producer.maintain && engine->producer.maintain(engine->producer.context))
        return true;
    if (!next_task(engine, &task))
        return false;
    run_task(engine, &task);
    return true;
}

int engine_init(struct engine *engine, const struct engine_plan *plan, struct mounts *mounts,
                struct quota *quota, struct producer producer)
{
    struct cache *cache = plan->cache;
    struct scope *scope = scope_new(cache->shm, cache->run, mounts, plan->rules);
    uint64_t buffers = memory_share(plan->memory, USUAL_BUFFERS) / MAX_REQUEST;
    *engine = (struct engine){
        .fetcher = {cache, quota, .sources = scope ? sources_new(cache, scope) : NULL},
        .producer = producer,
        .max_buffers = (unsigned)max_u64(MIN_TASKS, min_u64(MAX_TASKS, buffers)),
    };
    engine->memory =
        mmap(NULL, (size_t)(engine->max_buffers + SPARE_THREADS) * MAX_REQUEST,
             PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    (void)madvise(engine->memory, (size_t)(engine->max_buffers + SPARE_THREADS) * MAX_REQUEST,
                  MADV_NOHUGEPAGE);
    throttle_init(&engine->throttle, (uint64_t)engine->max_buffers * MAX_REQUEST);
    pool_init(&engine->pool, MAX_TASKS + SPARE_THREADS, step, engine);
    return engine->memory != MAP_FAILED && quota && engine->fetcher.sources ? 0 : -ENOMEM;
}
