#include "prefetch/maintenance.h"

#include "cache/cache.h"
#include "cache/catalog.h"
#include "cache/copy.h"
#include "cache/pressure.h"
#include "fetch/sources.h"
#include "prefetch/code.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "util/cleanup.h"

enum {
    SYNC_PAUSE = 5 * SECOND,
    RETRY_PAUSE = 5 * SECOND,      /* before the policy tries a full cache again */
    CODE_PAUSE = 50 * MILLISECOND, /* it grows while no more code is found */
    MAX_CODE_PAUSE = 5 * SECOND,

    READS_BEFORE_TEST = 16,    /* of the storage, before the cache is compared with it */
    FAST_ENOUGH = MILLISECOND, /* a cache that answers within this always passes */

    /* So many files fill a history. It is saved then, while their names are still known. */
    USES_IN_HISTORY = HISTORY_MAX_SIZE / 16,
};

/* In order of priority. */
enum maintenance_kind {
    LOAD_HISTORY,
    TIDY_SOURCES,
    ENFORCE_QUOTA,
    TEST_CACHE_SPEED,
    SYNC_COPIES,
    FIND_CODE,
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
                                        .code_sought = now,
                                        .storing_retried = now,
                                        .quickest_read = FOREVER,
                                        .code_pause = CODE_PAUSE};
    history_locate(&maintenance->history, plan->state, plan->command);
    schedule(maintenance, LOAD_HISTORY, true);
    schedule(maintenance, ENFORCE_QUOTA,
             plan->limits_given && quota_may_be_exceeded(engine->fetcher.quota));
    pressure_watch(plan->cache, engine->fetcher.quota);
}

static bool may_save_history(const struct maintenance *maintenance)
{
    return !maintenance->has_saved_history && !(maintenance->running & 1U << LOAD_HISTORY);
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
    schedule(maintenance, SYNC_COPIES,
             is_time(&maintenance->synced, SYNC_PAUSE, now) && files_exist(shm));
    schedule(maintenance, SAVE_HISTORY,
             tracker_count(tracker, LIST_OF_USES) >= USES_IN_HISTORY &&
                 may_save_history(maintenance));
    if (maintenance->has_looked &&
        is_time(&maintenance->code_sought, maintenance->code_pause, now)) {
        maintenance->has_looked = false;
        schedule(maintenance, FIND_CODE, true);
    }
    if (is_time(&maintenance->storing_retried, RETRY_PAUSE, now))
        policy_try_storing(maintenance->policy);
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

/* The handlers, which follow, are called without the lock. */

static void load_history(struct maintenance *maintenance)
{
    char *text;
    ssize_t size = history_load(&maintenance->history, &text);
    LOCK_SCOPE(&maintenance->engine->pool.lock);
    if (size > 0)
        policy_replay(maintenance->policy, text, (size_t)size);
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
        cache->run->outcome.cache_error = -error;
    catalog_update(cache, false);
}

static void find_code(struct maintenance *maintenance)
{
    const struct engine_plan *plan = maintenance->plan;
    uint32_t names[CODE_AT_ONCE];
    size_t count = code_find(plan->cache, &plan->rules, &maintenance->code_cursor, names);
    bool found_new = false;
    LOCK_SCOPE(&maintenance->engine->pool.lock);
    for (size_t i = 0; i < count; i++)
        found_new |= policy_saw_code(maintenance->policy, names[i]);
    usec_t longer = maintenance->code_pause + maintenance->code_pause / 4;
    maintenance->code_pause = found_new ? CODE_PAUSE : min_u64(longer, MAX_CODE_PAUSE);
}

void maintenance_save_history(struct maintenance *maintenance)
{
    AUTO_FREE char *text = NULL;
    pthread_mutex_lock(&maintenance->engine->pool.lock);
    ssize_t size = may_save_history(maintenance) ? policy_history(maintenance->policy, &text) : 0;
    maintenance->has_saved_history = true;
    pthread_mutex_unlock(&maintenance->engine->pool.lock);
    if (size > 0)
        history_save(&maintenance->history, text, (size_t)size);
}

static void (*const handlers[])(struct maintenance *) = {
    [LOAD_HISTORY] = load_history,
    [TIDY_SOURCES] = tidy_sources,
    [ENFORCE_QUOTA] = enforce_quota,
    [TEST_CACHE_SPEED] = test_cache_speed,
    [SYNC_COPIES] = sync_copies,
    [FIND_CODE] = find_code,
    [SAVE_HISTORY] = maintenance_save_history,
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
