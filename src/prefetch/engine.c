#include "prefetch/engine.h"

#include "cache/copy.h"
#include "cache/note.h"
#include "fetch/frozen.h"
#include "fetch/recheck.h"
#include "fetch/tasks.h"
#include "fetch/throttle.h"
#include "prefetch/history.h"
#include "prefetch/maintenance.h"
#include "prefetch/watch.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "util/pool.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64,
    SPARE_THREADS = 8, /* for what the job is waiting for, and for chores */
    MEMORY_SHARE = 32, /* buffers take at most one part in this many of the job's memory */
    NODE_IN_FLIGHT = 96 * MIB,
    CHECK_WEIGHT = BLOCK_SIZE, /* what a task that is all round trips counts as */
    MAX_WINDOW = 64 * MIB,
    SMALL_CHUNK = 64, /* events handled in one go, so that tasks start meanwhile */

    BUSY_TICK = 5 * MILLISECOND,
    IDLE_TICK = 200 * MILLISECOND,
    BUSY_FOR = SECOND,
    WATCH_PAUSE = 10 * MILLISECOND,
    RETRY_PAUSE = 5 * SECOND,
    VERDICT_LASTS = SECOND, /* that a name is not to be cached */
    /* When the job has ended: for finishing what it used, and then for what is under way. */
    FINISH_GRACE = 100 * MILLISECOND,
    FINISH_PATIENCE = 500 * MILLISECOND,
};

struct engine {
    const struct engine_plan *plan;
    struct shm *shm;
    struct run *run;
    struct tools tools;
    struct history history;
    struct watch watch; /* the main thread's */
    uint32_t stalls;

    struct pool workers; /* its lock is over the rest */
    struct policy *policy;
    struct throttle throttle;
    struct recheck recheck;
    struct maintenance maintenance;
    unsigned threads;
    bool stopped;
};

static uint32_t name_for(void *context, const char *path)
{
    struct engine *engine = context;
    engine->run->serving = true;
    return name_add(engine->shm, engine->run, path);
}

static const char *path_of(void *context, uint32_t name)
{
    return name_path(((struct engine *)context)->shm, name);
}

static struct facts facts_of(void *context, uint32_t name)
{
    struct engine *engine = context;
    struct binding binding = name_binding(engine->shm, name);
    struct file *file = file_at(engine->shm, binding.file);
    if (binding.checked <= engine->run->started ||
        frozen_has_lapsed(engine->shm, engine->run, binding) ||
        (file && !file_admits(engine->shm, file, engine->run)))
        return (struct facts){.standing = STANDING_UNCHECKED};
    if (binding.flags & NAME_IGNORED)
        return (struct facts){.standing = STANDING_IGNORED};
    if (!file) {
        bool recent = shm_now(engine->shm) < binding.checked + VERDICT_LASTS;
        return (struct facts){.standing = recent ? STANDING_UNCACHED : STANDING_UNCHECKED};
    }
    if (!run_by_id(engine->shm, file->keeper))
        file->keeper = engine->run->run_id;
    enum standing standing = !(binding.flags & NAME_READABLE) ? STANDING_SEEN
                             : file->state == COPY_WHOLE      ? STANDING_WHOLE
                                                              : STANDING_WANTING;
    return (struct facts){standing, file->attrs.size,
                          recheck_is_due(engine->shm, engine->run, name)};
}

static void do_task(struct engine *engine, const struct task *task, void *buffer)
{
    uint64_t weight = task->kind == TASK_RANGE ? task->length : CHECK_WEIGHT;
    struct report report = {0};
    struct listing listing = {0};
    engine->run->in_flight += weight;
    pool_unlock(&engine->workers);
    uint64_t began = shm_now(engine->shm);
    if (task->kind == TASK_LIST)
        listing = task_list(task);
    else if (task->kind == TASK_RENEW)
        recheck_renew(engine->shm, engine->run, task->name);
    else if (task->kind == TASK_TOUCH)
        report = task_touch(&engine->tools, task, buffer);
    else if (task->kind != TASK_CHECK ||
             !frozen_spares_check(engine->tools.cache, task->name, task->attrs_only))
        report = (task->kind == TASK_CHECK ? task_check : task_range)(&engine->tools, task, buffer);
    pool_relock(&engine->workers);
    engine->run->in_flight -= weight;

    if (report.asked_server)
        throttle_done(&engine->throttle, weight, began, shm_now(engine->shm));
    if (report.read_time)
        maintenance_saw_read(&engine->maintenance, report.read_time);
    if (task->kind == TASK_LIST)
        policy_listed(engine->policy, task, listing);
    else
        policy_done(engine->policy, task, report.result);
}

static bool next_task(struct engine *engine, struct task *task)
{
    if (run_is_paused(engine->run))
        return false;
    uint64_t own = engine->run->in_flight;
    uint32_t size = throttle_request_size(&engine->throttle);
    bool room = throttle_admits(&engine->throttle, own) &&
                engine->workers.working < engine->threads &&
                (!own || runs_in_flight(engine->shm) < NODE_IN_FLIGHT);
    if (room)
        return policy_next(engine->policy, engine->run->finishing ? NO_GUESSES : ANYTHING, size,
                           task);
    /* What the job waits for may pass a queue of guesses, but not make the queue much longer. */
    return own < engine->throttle.limit + engine->throttle.limit / 4 + BLOCK_SIZE &&
           policy_next(engine->policy, ONLY_AWAITED, size, task);
}

static bool work(void *context, void *buffer)
{
    struct engine *engine = context;
    struct task task;
    uint32_t name;
    if (engine->stopped)
        return false;
    if (maintenance_waiting(&engine->maintenance)) {
        maintenance_do_next(&engine->maintenance);
    } else if ((name = recheck_take(&engine->recheck))) {
        pool_unlock(&engine->workers);
        recheck_renew(engine->shm, engine->run, name);
        pool_relock(&engine->workers);
    } else if (next_task(engine, &task)) {
        do_task(engine, &task, buffer);
    } else {
        return false;
    }
    if (engine->run->finishing)
        futex_wake(&engine->run->helper_asleep);
    return true;
}

/* A map that could never be whole in the cache is not worth the wait. */
static bool refuse_map(struct engine *engine, const struct event *event)
{
    struct file *file = file_at(engine->shm, name_binding(engine->shm, event->name).file);
    if (event->kind != EVENT_MAP || event->flags & EVENT_UNSEEN || !file ||
        file->attrs.size <= engine->plan->limits.size)
        return false;
    engine->run->outcome.cache_full = true;
    file->flags |= FILE_NO_ROOM;
    waitq_wake(engine->shm, file_id(engine->shm, file));
    return true;
}

static bool take_events(struct engine *engine)
{
    struct event event;
    size_t count = 0;
    pthread_mutex_lock(&engine->workers.lock);
    for (; count < SMALL_CHUNK && event_take(engine->run, &event, &engine->stalls); count++) {
        if (event.name >= engine->shm->names.used || !*name_path(engine->shm, event.name) ||
            refuse_map(engine, &event) ||
            (event.kind == EVENT_LOOK &&
             scope_rules_skip(&engine->plan->rules, name_path(engine->shm, event.name))))
            continue;
        if (event.kind == EVENT_OPEN)
            name_at(engine->shm, event.name)->used = (uint32_t)(shm_now(engine->shm) / SECOND);
        engine->maintenance.has_looked |= event.kind == EVENT_LOOK || event.kind == EVENT_STAT;
        watch_event(&engine->watch, &event);
        policy_event(engine->policy, &event);
    }
    if (count)
        pool_wake(&engine->workers);
    pthread_mutex_unlock(&engine->workers.lock);
    return count > 0;
}

struct timers {
    uint64_t watched, retried;
};

static void keep_house(struct engine *engine, struct timers *timers, uint64_t now)
{
    struct event reads[MAX_WATCHED];
    size_t count =
        is_time(&timers->watched, WATCH_PAUSE, now) ? watch_poll(&engine->watch, reads) : 0;
    unsigned maintenance = maintenance_poll(&engine->maintenance, now);

    pthread_mutex_lock(&engine->workers.lock);
    maintenance_schedule(&engine->maintenance, maintenance, now);
    for (size_t i = 0; i < count; i++)
        policy_event(engine->policy, &reads[i]);
    if (is_time(&timers->retried, RETRY_PAUSE, now))
        policy_try_storing(engine->policy);
    recheck_sweep(&engine->recheck, engine->policy, engine->shm, engine->run);
    if (count || engine->maintenance.due || engine->recheck.due_count)
        pool_wake(&engine->workers);
    pthread_mutex_unlock(&engine->workers.lock);
}

static void serve(struct engine *engine)
{
    uint64_t last_event = shm_now(engine->shm);
    struct timers timers = {last_event, last_event};
    while (!engine->run->finishing) {
        uint64_t now = shm_now(engine->shm);
        engine->run->helper_alive_at = now;
        bool busy = take_events(engine);
        if (busy)
            last_event = now;
        keep_house(engine, &timers, now);
        if (engine->watch.count || now < last_event + BUSY_FOR ||
            sources_any_open(engine->tools.sources))
            event_wait(engine->run, BUSY_TICK);
        else
            event_wait(engine->run, IDLE_TICK);
    }
}

/* Returns with the lock held, and whether all threads have come back. */
static bool wind_down(struct engine *engine)
{
    for (size_t taken = 0; taken < RUN_EVENTS && take_events(engine); taken += SMALL_CHUNK)
        continue;
    uint64_t began = shm_now(engine->shm);
    for (;;) {
        uint64_t now = shm_now(engine->shm);
        engine->run->helper_alive_at = now;
        pthread_mutex_lock(&engine->workers.lock);
        engine->stopped = now > began + FINISH_GRACE;
        bool idle = !engine->workers.working && (!engine->workers.is_waking || engine->stopped);
        if (idle || now > began + FINISH_PATIENCE)
            return idle;
        pthread_mutex_unlock(&engine->workers.lock);
        (void)futex_wait(&engine->run->helper_asleep, 0, MILLISECOND / 4);
    }
}

static void finish(struct engine *engine)
{
    struct outcome *outcome = &engine->run->outcome;
    bool idle = wind_down(engine);
    for (size_t i = 0; i < policy_use_count(engine->policy); i++) {
        struct use use = policy_use(engine->policy, i);
        if (name_binding(engine->shm, use.name).flags & NAME_IGNORED)
            continue;
        outcome->files += use.opened;
        outcome->wanted_bytes += use.opened ? copy_charge(use.bytes) + COPY_OVERHEAD : 0;
    }
    for (uint32_t id = 1; outcome->fetched_bytes && id < engine->shm->files.used; id++)
        copy_save_progress(engine->tools.cache, file_at(engine->shm, id));
    outcome->complete = idle;

    size_t size = 0;
    char *text = engine->maintenance.running & MAINTAIN_RECALL
                     ? NULL
                     : history_compose(engine->policy, engine->shm, &size);
    history_save(&engine->history, text, size);
    free(text);
    catalog_update(engine->tools.cache, false);
    if (outcome->fetched_bytes)
        note_renew(engine->tools.cache, engine->plan->state, NOTE_MOST_LISTED);
}

void engine_run(const struct engine_plan *plan)
{
    static struct engine engine; /* its threads outlive this call */
    struct cache *cache = plan->cache;
    engine = (struct engine){.plan = plan, .shm = cache->shm, .run = cache->run};
    struct scope *scope = scope_new(cache->shm, cache->run, plan->mounts, plan->rules);
    engine.tools = (struct tools){cache, quota_new(cache, plan->limits), sources_new(cache, scope)};
    struct policy_limits limits = {min_u64(MAX_WINDOW, plan->memory / MEMORY_SHARE),
                                   plan->memory / 4, plan->limits.size};
    engine.policy = policy_new((struct world){&engine, name_for, path_of, facts_of}, limits);
    if (!scope || !engine.tools.quota || !engine.tools.sources || !engine.policy)
        return;

    engine.threads =
        (unsigned)max_u64(4, min_u64(MAX_THREADS, plan->memory / MEMORY_SHARE / MAX_REQUEST));
    throttle_init(&engine.throttle, (uint64_t)engine.threads * MAX_REQUEST);
    pool_init(&engine.workers, engine.threads + SPARE_THREADS, MAX_REQUEST, work, &engine);
    history_locate(&engine.history, plan->state, plan->command);
    maintenance_init(&engine.maintenance, plan, &engine.tools, &engine.workers, engine.policy,
                     &engine.history);
    serve(&engine);
    finish(&engine);
}
