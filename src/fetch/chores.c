#include "fetch/chores.h"

#include "board/names.h"
#include "board/runs.h"
#include "cache/catalog.h"
#include "cache/copy.h"
#include "cache/latency.h"
#include "cache/pressure.h"
#include "fetch/code.h"

enum {
    SYNC_PAUSE = 5 * SECOND,
    CODE_PAUSE = 50 * MILLISECOND, /* which grows while no more is found */

    DISK_DOUBTED_ABOVE = MILLISECOND,
    READS_BEFORE_DOUBT = 16,
};

void chores_init(struct chores *chores, const struct engine_plan *plan, const struct tools *tools,
                 struct crew *crew, struct policy *policy, struct history *history)
{
    *chores = (struct chores){.plan = plan,
                              .tools = tools,
                              .history = history,
                              .crew = crew,
                              .policy = policy,
                              .due = CHORE_RECALL,
                              .quickest_read = UINT64_MAX,
                              .code_pause = CODE_PAUSE};
    if (plan->limits_given && quota_may_be_exceeded(tools->quota))
        chores->due |= CHORE_ENFORCE;
    uint64_t now = board_now(tools->cache->board);
    chores->tidied = chores->synced = chores->coded = now;
    pressure_watch(tools->cache, tools->quota);
}

unsigned chores_poll(struct chores *chores, uint64_t now)
{
    const struct tools *tools = chores->tools;
    const struct board *board = tools->cache->board;
    unsigned due = 0;
    if (is_time(&chores->tidied, MILLISECOND, now) && sources_need_tidying(tools->sources))
        due |= CHORE_TIDY;
    if (is_time(&chores->synced, SYNC_PAUSE, now) && board->files.used > 1)
        due |= CHORE_SYNC;
    return due;
}

void chores_schedule(struct chores *chores, unsigned polled, uint64_t now)
{
    struct run *run = chores->tools->cache->run;
    uint64_t pause = run->pause;
    if (run_is_paused(run) && !run->in_flight && !run_holds_any(run))
        run->pause_kept = pause; /* no task can start meanwhile, as that takes the lock */
    chores->due |= polled;
    if (chores->has_looked && is_time(&chores->coded, chores->code_pause, now)) {
        chores->has_looked = false;
        chores->due |= CHORE_CODE;
    }
}

void chores_saw_read(struct chores *chores, uint64_t time)
{
    chores->quickest_read = min_u64(chores->quickest_read, time);
    if (++chores->reads == READS_BEFORE_DOUBT && chores->plan->doubt_disk)
        chores->due |= CHORE_DOUBT;
}

static void sync_copies(const struct tools *tools)
{
    struct cache *cache = tools->cache;
    for (uint32_t id = 1; id < cache->board->files.used && !cache->run->finishing; id++) {
        int status = copy_sync(cache, tools->quota, file_at(cache->board, id));
        if (status < 0)
            cache->run->outcome.cache_error = -status;
    }
    catalog_update(cache, false);
}

static void find_code(struct chores *chores)
{
    const struct cache *cache = chores->tools->cache;
    uint32_t names[CODE_AT_ONCE];
    bool is_news = false;
    size_t count = code_find(cache->board, cache->run, &chores->code_cursor, names);
    pthread_mutex_lock(&chores->crew->lock);
    for (size_t i = 0; i < count; i++)
        is_news |= !scope_rules_skip(&chores->plan->rules, name_path(cache->board, names[i])) &&
                   policy_saw_code(chores->policy, names[i]);
    chores->code_pause =
        is_news ? CODE_PAUSE : min_u64(chores->code_pause + chores->code_pause / 4, SYNC_PAUSE);
    pthread_mutex_unlock(&chores->crew->lock);
}

static void doubt_disk(struct cache *cache, uint64_t quickest_read)
{
    if (cache_latency(cache) > max_u64(quickest_read - quickest_read / 4, DISK_DOUBTED_ABOVE))
        cache->run->outcome.cache_slow = true;
}

void chores_do_next(struct chores *chores)
{
    const struct tools *tools = chores->tools;
    unsigned waiting = chores_waiting(chores);
    unsigned chore = waiting & -waiting;
    uint64_t quickest_read = chores->quickest_read;
    char *text = NULL;
    size_t size = 0;
    chores->due &= ~chore;
    chores->running |= chore;
    crew_set_out(chores->crew);
    if (chore == CHORE_RECALL)
        text = history_load(chores->history, &size);
    else if (chore == CHORE_TIDY)
        sources_tidy(tools->sources);
    else if (chore == CHORE_ENFORCE)
        quota_enforce(tools->quota);
    else if (chore == CHORE_DOUBT)
        doubt_disk(tools->cache, quickest_read);
    else if (chore == CHORE_SYNC)
        sync_copies(tools);
    else if (chore == CHORE_CODE)
        find_code(chores);
    crew_return(chores->crew);
    chores->running &= ~chore;
    if (text)
        policy_recall(chores->policy, text, size);
}
