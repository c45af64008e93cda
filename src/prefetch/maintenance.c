#include "prefetch/maintenance.h"

#include "cache/catalog.h"
#include "cache/copy.h"
#include "fetch/fd_store_server.h"
#include "fetch/sources.h"
#include "shm/external.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "util/cleanup.h"

enum {
    SYNC_PAUSE = 5 * SECOND,
    RETRY_PAUSE = 5 * SECOND,      /* before the policy tries a full cache again */
    PACE_PAUSE = 40 * MILLISECOND, /* see forecast_tick */
    SWEEP_PAUSE = 50 * MILLISECOND,

    SWEEP_LENGTH = 4096, /* files */

    READS_BEFORE_TEST = 16,    /* of the storage, before the cache is compared with it */
    FAST_ENOUGH = MILLISECOND, /* a cache that answers within this always passes */

    /* So many files fill a history. It is saved then, while their names are still known. */
    USES_IN_HISTORY = HISTORY_MAX_SIZE / 16,
};

/* In order of priority. */
enum maintenance_kind {
    LOAD_HISTORY,
    LOAD_ORDER,
    START_FD_STORE,
    TIDY_SOURCES,
    ENFORCE_QUOTA,
    TEST_CACHE_SPEED,
    SYNC_COPIES,
    SAVE_HISTORY,
};

static void schedule(struct maintenance *maintenance, enum maintenance_kind kind, bool is_due)
{
    maintenance->due |= (unsigned)is_due << kind;
}

void maintenance_init(struct maintenance *maintenance, const struct engine_plan *plan,
                      struct engine *engine, struct policy *policy)
{
    usec_t now = shm_now(plan->cache->shm);
    *maintenance = (struct maintenance){.plan = plan,
                                        .engine = engine,
                                        .policy = policy,
                                        .tidied = now,
                                        .synced = now,
                                        .storing_retried = now,
                                        .quickest_read = FOREVER};
    history_locate(&maintenance->history, HISTORY_OF_FILES, plan->state, plan->command);
    history_locate(&maintenance->program, HISTORY_OF_PROGRAM, plan->state, plan->command);
    history_locate(&maintenance->order, HISTORY_OF_ACCESSES, plan->state, plan->command);
    schedule(maintenance, LOAD_HISTORY, true);
    schedule(maintenance, ENFORCE_QUOTA,
             plan->limits_given && quota_may_be_exceeded(engine->fetcher.quota));
    pressure_watch(plan->cache, engine->fetcher.quota);
}

static bool may_save_history(const struct maintenance *maintenance)
{
    return !maintenance->has_saved_history && !(maintenance->running & 1U << LOAD_HISTORY);
}

bool recheck_is_due(struct shm *shm, const struct run *run, handle_t name)
{
    struct binding binding = name_binding(shm, name);
    const struct file *file = file_load(shm, binding.file, &(struct file){0});
    if (!file || file_is_dead(file) || binding.flags & NAME_FROZEN || name_checker(shm, name))
        return false;
    return run->config.recheck > 2 * SWEEP_PAUSE &&
           (binding.checked <= run->external.last_input ||
            !check_counts(shm, run, binding.checked,
                          run->config.recheck - run->config.recheck / 3));
}

/* Only a check that the job has gained from is renewed, so there are never more renewals than
 * opens. One that input from outside has ended is left to the job, which may get more input before
 * it needs the file. */
static bool is_worth_renewing(struct shm *shm, const struct run *run, handle_t name)
{
    usec_t checked = name_binding(shm, name).checked;
    return name_was_used_after(shm, name, checked) && checked > run->external.last_input &&
           recheck_is_due(shm, run, name);
}

/* Looks at the next few of the files that the job has used, and queues the checks of those that it
 * keeps coming back to. Unlike renewal.h, this goes by the clock and not by the job's order. */
static void recheck_sweep(struct recheck *recheck, const struct tracker *tracker, struct shm *shm,
                          struct run *run)
{
    usec_t now = shm_now(shm);
    if (now < recheck->last_sweep + SWEEP_PAUSE ||
        (run->config.is_close_to_open && run_is_opaque(shm, run)))
        return;
    recheck->last_sweep = now;
    uint32_t count = tracker_count(tracker, LIST_OF_USES);
    recheck->cursor = (uint32_t)max_u64(recheck->cursor, tracker_oldest_use(tracker));
    uint64_t last = min_u64(count, (uint64_t)recheck->cursor + SWEEP_LENGTH - 1);
    for (; recheck->cursor <= last && recheck->due_count < RECHECK_QUEUE; recheck->cursor++) {
        handle_t name = tracker_name_at(tracker, LIST_OF_USES, recheck->cursor);
        if (tracker_is_reused(tracker, name) && is_worth_renewing(shm, run, name)) {
            name_begin_check(shm, name, run);
            recheck->due[recheck->due_count++] = name;
        }
    }
    if (recheck->cursor > count)
        recheck->cursor = 0;
}

/* Whether this is the first time that `is_due` holds. */
static bool is_first(bool *has_been, bool is_due)
{
    bool is_new = is_due && !*has_been;
    *has_been |= is_due;
    return is_new;
}

void maintenance_tick(struct maintenance *maintenance, usec_t now)
{
    struct engine *engine = maintenance->engine;
    struct shm *shm = engine->fetcher.cache->shm;
    struct run *run = engine->fetcher.cache->run;
    const struct tracker *tracker = policy_tracker(maintenance->policy);
    bool needs_tidying = is_time(&maintenance->tidied, MILLISECOND, now) &&
                         sources_need_tidying(engine->fetcher.sources);

    LOCK_SCOPE(&engine->pool.lock);
    uint64_t pause = run->pause;
    if (run_is_paused(run) && !run->helper.in_flight && !run_holds_any(run))
        run->helper.paused_at = pause; /* no task can start meanwhile, as that takes the lock */
    schedule(maintenance, TIDY_SOURCES, needs_tidying);
    if (is_first(&maintenance->has_sought_order,
                 run_lacks_room(run) && run->config.lookahead != LOOKAHEAD_OFF)) {
        schedule(maintenance, LOAD_ORDER, true);
        run->scouts.requests += run->scouts.segment != 0; /* the job may read less from now on */
    }
    schedule(maintenance, START_FD_STORE,
             is_first(&maintenance->has_fd_store, run->fd_store.is_wanted));
    policy_tick(maintenance->policy, now);
    if (is_time(&maintenance->paced, PACE_PAUSE, now))
        lookahead_tick(policy_lookahead(maintenance->policy));
    schedule(maintenance, SYNC_COPIES,
             is_time(&maintenance->synced, SYNC_PAUSE, now) && files_exist(shm));
    schedule(maintenance, SAVE_HISTORY,
             tracker_count(tracker, LIST_OF_USES) >= USES_IN_HISTORY &&
                 may_save_history(maintenance));
    if (is_time(&maintenance->storing_retried, RETRY_PAUSE, now)) {
        policy_try_storing(maintenance->policy);
        run->helper.lacks_room = false;
    }
    recheck_sweep(&maintenance->recheck, tracker, shm, run);
    if (maintenance->due || maintenance->recheck.due_count)
        pool_wake(&engine->pool);
}

void maintenance_saw_read(struct maintenance *maintenance, usec_t time)
{
    maintenance->quickest_read = min_u64(maintenance->quickest_read, time);
    schedule(maintenance, TEST_CACHE_SPEED,
             ++maintenance->reads == READS_BEFORE_TEST && maintenance->plan->tests_cache_speed);
}

/* The handlers below are called without the lock. */

static void load_history(struct maintenance *maintenance)
{
    char *text;
    ssize_t size = history_load(&maintenance->history, &text);
    bool is_borrowed = size <= 0;
    if (is_borrowed)
        size = history_load(&maintenance->program, &text);
    LOCK_SCOPE(&maintenance->engine->pool.lock);
    if (size > 0)
        policy_replay(maintenance->policy, text, (size_t)size, is_borrowed);
}

static void load_order(struct maintenance *maintenance)
{
    AUTO_FREE char *text = NULL;
    ssize_t size = history_load(&maintenance->order, &text);
    LOCK_SCOPE(&maintenance->engine->pool.lock);
    if (size > 0)
        lookahead_load(policy_lookahead(maintenance->policy), text, (size_t)size);
}

void maintenance_save_order(struct maintenance *maintenance)
{
    AUTO_FREE char *text = NULL;
    pthread_mutex_lock(&maintenance->engine->pool.lock);
    ssize_t size =
        maintenance->has_sought_order && !(maintenance->running & 1U << LOAD_ORDER)
            ? lookahead_save(policy_lookahead(maintenance->policy), HISTORY_MAX_SIZE, &text)
            : 0;
    pthread_mutex_unlock(&maintenance->engine->pool.lock);
    if (size > 0)
        (void)history_save(&maintenance->order, text, (size_t)size);
}

static void start_fd_store(struct maintenance *maintenance)
{
    const struct engine_plan *plan = maintenance->plan;
    (void)fd_store_serve(plan->cache->shm, plan->cache->run, memory_share(plan->memory, 40 * MIB));
}

static void tidy_sources(struct maintenance *maintenance)
{
    sources_tidy(maintenance->engine->fetcher.sources);
}

static void enforce_quota(struct maintenance *maintenance)
{
    quota_enforce(maintenance->engine->fetcher.quota);
}

static void test_cache_speed(struct maintenance *maintenance)
{
    struct cache *cache = maintenance->plan->cache;
    pthread_mutex_lock(&maintenance->engine->pool.lock);
    usec_t to_beat = maintenance->quickest_read - maintenance->quickest_read / 4;
    pthread_mutex_unlock(&maintenance->engine->pool.lock);
    if (cache_latency(cache) > max_u64(to_beat, FAST_ENOUGH))
        cache->run->outcome.cache_slow = true;
}

static void sync_copies(struct maintenance *maintenance)
{
    struct cache *cache = maintenance->plan->cache;
    int error = copies_sync(cache, maintenance->engine->fetcher.quota);
    if (error)
        cache->run->outcome.cache_error = error;
    catalog_update(cache, false);
}

void maintenance_save_history(struct maintenance *maintenance)
{
    AUTO_FREE char *text = NULL;
    pthread_mutex_lock(&maintenance->engine->pool.lock);
    ssize_t size = may_save_history(maintenance) ? policy_history(maintenance->policy, &text) : 0;
    maintenance->has_saved_history = true;
    pthread_mutex_unlock(&maintenance->engine->pool.lock);
    if (size > 0 && history_save(&maintenance->history, text, (size_t)size))
        (void)history_save(&maintenance->program, text, (size_t)size);
}

static void (*const handlers[])(struct maintenance *) = {
    [LOAD_HISTORY] = load_history,     [LOAD_ORDER] = load_order,
    [START_FD_STORE] = start_fd_store, [TIDY_SOURCES] = tidy_sources,
    [ENFORCE_QUOTA] = enforce_quota,   [TEST_CACHE_SPEED] = test_cache_speed,
    [SYNC_COPIES] = sync_copies,       [SAVE_HISTORY] = maintenance_save_history,
};

bool maintenance_step(struct maintenance *maintenance)
{
    struct engine *engine = maintenance->engine;
    struct recheck *recheck = &maintenance->recheck;
    unsigned waiting = maintenance->due & ~maintenance->running;
    if (waiting) {
        int kind = __builtin_ctz(waiting);
        maintenance->due &= ~(1U << kind);
        maintenance->running |= 1U << kind;
        pool_unlock(&engine->pool);
        handlers[kind](maintenance);
        pool_relock(&engine->pool);
        maintenance->running &= ~(1U << kind);
        return true;
    }
    if (!recheck->due_count)
        return false;
    struct task task = {.kind = TASK_RENEW, .name = recheck->due[--recheck->due_count]};
    pool_unlock(&engine->pool);
    (void)task_run(&engine->fetcher, &task, NULL);
    pool_relock(&engine->pool);
    return true;
}
