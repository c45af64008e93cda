#include "prefetch/maintenance.h"

#include "cache/catalog.h"
#include "cache/copy.h"
#include "cache/latency.h"
#include "cache/pressure.h"
#include "prefetch/code.h"
#include "shm/names.h"
#include "shm/runs.h"

enum {
    SYNC_PAUSE = 5 * SECOND,
    CODE_PAUSE = 50 * MILLISECOND, /* which grows while no more is found */

    DISK_DOUBTED_ABOVE = MILLISECOND,
    READS_BEFORE_DOUBT = 16,
};

void maintenance_init(struct maintenance *maintenance, const struct engine_plan *plan,
                      const struct tools *tools, struct pool *workers, struct policy *policy,
                      struct history *history)
{
    *maintenance = (struct maintenance){.plan = plan,
                                        .tools = tools,
                                        .history = history,
                                        .workers = workers,
                                        .policy = policy,
                                        .due = MAINTAIN_RECALL,
                                        .quickest_read = UINT64_MAX,
                                        .code_pause = CODE_PAUSE};
    if (plan->limits_given && quota_may_be_exceeded(tools->quota))
        maintenance->due |= MAINTAIN_ENFORCE;
    uint64_t now = shm_now(tools->cache->shm);
    maintenance->tidied = maintenance->synced = maintenance->coded = now;
    pressure_watch(tools->cache, tools->quota);
}

unsigned maintenance_poll(struct maintenance *maintenance, uint64_t now)
{
    const struct tools *tools = maintenance->tools;
    const struct shm *shm = tools->cache->shm;
    unsigned due = 0;
    if (is_time(&maintenance->tidied, MILLISECOND, now) && sources_need_tidying(tools->sources))
        due |= MAINTAIN_TIDY;
    if (is_time(&maintenance->synced, SYNC_PAUSE, now) && shm->files.used > 1)
        due |= MAINTAIN_SYNC;
    return due;
}

void maintenance_schedule(struct maintenance *maintenance, unsigned polled, uint64_t now)
{
    struct run *run = maintenance->tools->cache->run;
    uint64_t pause = run->pause;
    if (run_is_paused(run) && !run->in_flight && !run_holds_any(run))
        run->pause_kept = pause; /* no task can start meanwhile, as that takes the lock */
    maintenance->due |= polled;
    if (maintenance->has_looked && is_time(&maintenance->coded, maintenance->code_pause, now)) {
        maintenance->has_looked = false;
        maintenance->due |= MAINTAIN_CODE;
    }
}

void maintenance_saw_read(struct maintenance *maintenance, uint64_t time)
{
    maintenance->quickest_read = min_u64(maintenance->quickest_read, time);
    if (++maintenance->reads == READS_BEFORE_DOUBT && maintenance->plan->doubt_disk)
        maintenance->due |= MAINTAIN_DOUBT;
}

static void sync_copies(const struct tools *tools)
{
    struct cache *cache = tools->cache;
    for (uint32_t id = 1; id < cache->shm->files.used && !cache->run->finishing; id++) {
        int status = copy_sync(cache, tools->quota, file_at(cache->shm, id));
        if (status < 0)
            cache->run->outcome.cache_error = -status;
    }
    catalog_update(cache, false);
}

static void find_code(struct maintenance *maintenance)
{
    const struct cache *cache = maintenance->tools->cache;
    uint32_t names[CODE_AT_ONCE];
    bool is_news = false;
    size_t count = code_find(cache->shm, cache->run, &maintenance->code_cursor, names);
    pthread_mutex_lock(&maintenance->workers->lock);
    for (size_t i = 0; i < count; i++)
        is_news |= !scope_rules_skip(&maintenance->plan->rules, name_path(cache->shm, names[i])) &&
                   policy_saw_code(maintenance->policy, names[i]);
    maintenance->code_pause =
        is_news ? CODE_PAUSE
                : min_u64(maintenance->code_pause + maintenance->code_pause / 4, SYNC_PAUSE);
    pthread_mutex_unlock(&maintenance->workers->lock);
}

static void doubt_disk(struct cache *cache, uint64_t quickest_read)
{
    if (cache_latency(cache) > max_u64(quickest_read - quickest_read / 4, DISK_DOUBTED_ABOVE))
        cache->run->outcome.cache_slow = true;
}

void maintenance_do_next(struct maintenance *maintenance)
{
    const struct tools *tools = maintenance->tools;
    unsigned waiting = maintenance_waiting(maintenance);
    unsigned maintenance_task = waiting & -waiting;
    uint64_t quickest_read = maintenance->quickest_read;
    char *text = NULL;
    size_t size = 0;
    maintenance->due &= ~maintenance_task;
    maintenance->running |= maintenance_task;
    pool_unlock(maintenance->workers);
    if (maintenance_task == MAINTAIN_RECALL)
        text = history_load(maintenance->history, &size);
    else if (maintenance_task == MAINTAIN_TIDY)
        sources_tidy(tools->sources);
    else if (maintenance_task == MAINTAIN_ENFORCE)
        quota_enforce(tools->quota);
    else if (maintenance_task == MAINTAIN_DOUBT)
        doubt_disk(tools->cache, quickest_read);
    else if (maintenance_task == MAINTAIN_SYNC)
        sync_copies(tools);
    else if (maintenance_task == MAINTAIN_CODE)
        find_code(maintenance);
    pool_relock(maintenance->workers);
    maintenance->running &= ~maintenance_task;
    if (text)
        policy_recall(maintenance->policy, text, size);
}
