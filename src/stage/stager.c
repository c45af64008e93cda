#include "stage/stager.h"

#include "cache/catalog.h"
#include "cache/copy.h"
#include "fetch/frozen.h"
#include "fetch/spans.h"
#include "shm/frozen.h"
#include "shm/names.h"
#include "util/cleanup.h"

#include <unistd.h>

enum {
    PASSES = 3,
    ROUND_SHARE = 8, /* a round fills at most one part in this many of the index */
    TICK = 2 * MILLISECOND,
    SAVE_PAUSE = SECOND,             /* between records of progress, which are what a kill leaves */
    LEAST_PAUSE = 100 * MILLISECOND, /* between passes */
    LONGEST_REST = 3200 * MILLISECOND, /* that a new file needs before it may be cached */
    LOW_RATE = 16 * MAX_REQUEST, /* below this, requests stay small so that it is kept evenly */
};

struct stager {
    struct stager_order order;
    struct shm *shm;
    struct run *run;
    usec_t began;

    struct engine engine; /* its lock is over the rest, and over the items during a pass */
    int pass;
    size_t next, end; /* the items of this round that it has not come to */
    uint64_t held;    /* the sum of the items' */
    struct spans spans;
};

static const struct file *file_of(struct shm *shm, const struct stage_item *item, struct file *room)
{
    return file_load(shm, name_binding(shm, item->name).file, room) && !file_is_dead(room) ? room
                                                                                           : NULL;
}

static bool is_over_rate(const struct stager *stager)
{
    uint64_t asked = stager->run->outcome.fetched_bytes + stager->run->helper.in_flight;
    return stager->order.rate &&
           (double)asked > (double)stager->order.rate * seconds_since(stager->began);
}

/* The bytes of files that have been checked go before further checks. */
static bool next_task(void *context, enum urgency least, uint32_t max_length, struct task *task)
{
    struct stager *stager = context;
    const struct stager_order *order = &stager->order;
    if (least == URGENCY_AWAITED || is_over_rate(stager))
        return false;
    if (spans_take(&stager->spans, order->rate && order->rate < LOW_RATE ? BLOCK_SIZE : max_length,
                   task))
        return true;
    while (stager->next < stager->end) {
        size_t index = stager->next++;
        struct stage_item *item = &order->items[index];
        if (item->result != STAGED_NOT_YET)
            continue;
        if ((item->name = name_add(stager->shm, stager->run, found_real(item->found)))) {
            *task = (struct task){.kind = TASK_CHECK,
                                  .name = item->name,
                                  .tag = index,
                                  .attrs_only = order->only_look,
                                  .overrides_frozen = true};
            return true;
        }
        item->result = STAGED_NO_ROOM;
    }
    return false;
}

static uint64_t bytes_cached(const struct file *file)
{
    return file_state(file) == COPY_WHOLE
               ? file->attrs.size
               : min_u64(file->attrs.size, (uint64_t)blocks_present(file) * BLOCK_SIZE);
}

/* The check has fetched a small file already, so such a copy counts as held only if it is older. */
static void on_checked(struct stager *stager, struct stage_item *item)
{
    const struct file *file = file_of(stager->shm, item, &(struct file){0});
    if (!file)
        return;
    if (stager->pass == 0 &&
        (!(file_flags(file) & FILE_MADE_HERE) || file->attrs.size > SMALL_FILE))
        stager->held += item->held = bytes_cached(file);
    if (stager->order.only_look)
        return;
    if (item->found->real) /* the job will use the link */
        frozen_keep_link(stager->engine.fetcher.cache, item->name, item->found->path);
    if (file_state(file) != COPY_WHOLE && file->attrs.size > SMALL_FILE &&
        name_binding(stager->shm, item->name).flags & NAME_READABLE)
        spans_add(&stager->spans, (struct span){item->name, WARM_NEVER, 0, file->attrs.size});
}

static void task_done(void *context, const struct task *task, const struct task_report *report)
{
    struct stager *stager = context;
    if (task->kind == TASK_CHECK)
        on_checked(stager, &stager->order.items[task->tag]);
    else if (report->result != TASK_DONE)
        spans_drop(&stager->spans, task->name, WARM_NEVER);
}

static void save_progress(const struct stager *stager)
{
    copies_save_progress(stager->engine.fetcher.cache);
    catalog_update(stager->engine.fetcher.cache, true);
}

/* Goes once through the items from `next` to `end` that are left. Returns 0 or -EINTR. */
static int make_round(struct stager *stager)
{
    const struct stager_order *order = &stager->order;
    struct pool *pool = &stager->engine.pool;
    bool is_over = false;
    for (usec_t saved = time_now(); !is_over; usleep(TICK)) {
        stager->run->helper.alive_at = shm_now(stager->shm);
        pthread_mutex_lock(&pool->lock);
        is_over = stager->next == stager->end && !stager->spans.count && !pool->working;
        uint64_t done = stager->held + stager->run->outcome.fetched_bytes;
        if (!is_over)
            pool_wake(pool);
        pthread_mutex_unlock(&pool->lock);
        if (!order->progress(order->context, done))
            return -EINTR;
        if (time_now() > saved + SAVE_PAUSE) {
            save_progress(stager);
            saved = time_now();
        }
    }
    return 0;
}

static enum stage_result result_of(const struct stager *stager, const struct stage_item *item,
                                   const struct file *file)
{
    const struct outcome *outcome = &stager->run->outcome;
    uint32_t flags = name_binding(stager->shm, item->name).flags;
    if (flags & NAME_IGNORED)
        return STAGED_NEEDLESS;
    if (file && file_state(file) == COPY_WHOLE &&
        (flags & NAME_READABLE || stager->order.only_look))
        return STAGED_WHOLE;
    if (stager->order.only_look)
        return STAGED_NOT_YET;
    if (!file)
        return access(found_real(item->found), R_OK) == 0 ? STAGED_CHANGING : STAGED_UNREADABLE;
    return flags & NAME_READABLE && (outcome->cache_full || outcome->cache_error)
               ? STAGED_NO_ROOM
               : STAGED_UNREADABLE;
}

/* How long until a file that was changed when it was found has come to rest. */
static usec_t time_to_rest(const struct found *found)
{
    usec_t now = clock_read(CLOCK_REALTIME);
    usec_t changed = usec_from_seconds((double)found->ctime.sec);
    return changed <= now && now < changed + LONGEST_REST ? changed + LONGEST_REST - now : 0;
}

static void keep_record(const struct stager *stager, struct stage_item *item,
                        const struct file *file)
{
    item->key = file->key;
    item->only_since = file->only_since;
    item->is_as_found = file->attrs.size == item->found->size &&
                        same_file_time(file->attrs.ctime, item->found->ctime);
    item->is_frozen = frozen_covers(stager->shm, stager->run, item->name, file);
}

/* Sets the results that are final, from `first` on. Returns how long to wait before another pass,
 * or 0 if none would help. A file may have been new, or another run may have been fetching a part
 * of it. */
static usec_t settle_results(const struct stager *stager, size_t first)
{
    usec_t pause = 0;
    for (size_t i = first; i < stager->end; i++) {
        struct stage_item *item = &stager->order.items[i];
        if (item->result != STAGED_NOT_YET)
            continue;
        const struct file *file = file_of(stager->shm, item, &(struct file){0});
        enum stage_result result = result_of(stager, item, file);
        if (result == STAGED_WHOLE)
            keep_record(stager, item, file);
        if (result == STAGED_CHANGING && stager->pass == 0)
            pause = max_u64(pause, max_u64(time_to_rest(item->found), LEAST_PAUSE));
        else if (result == STAGED_UNREADABLE && stager->pass + 1 < PASSES)
            pause = max_u64(pause, LEAST_PAUSE);
        else
            item->result = result;
    }
    return pause;
}

/* A pass is made in rounds, each small enough for the index to hold all of its files at once. Sets
 * `*pause` as settle_results gives it. Returns 0 or -EINTR. */
static int make_pass(struct stager *stager, usec_t *pause)
{
    *pause = 0;
    for (size_t first = 0; first < stager->order.count; first = stager->end) {
        pthread_mutex_lock(&stager->engine.pool.lock);
        stager->next = first;
        stager->end = min_u64(stager->order.count, first + stager->shm->capacity / ROUND_SHARE);
        pthread_mutex_unlock(&stager->engine.pool.lock);
        if (make_round(stager) < 0)
            return -EINTR;
        *pause = max_u64(*pause, settle_results(stager, first));
        if (stager->end < stager->order.count)
            save_progress(stager);
    }
    return 0;
}

/* A copy whose record has been forgotten may have been evicted to make room for a later one. */
static void drop_evicted(const struct stager *stager)
{
    const struct stager_order *order = &stager->order;
    for (struct stage_item *item = order->items; item < order->items + order->count; item++)
        if (item->result == STAGED_WHOLE && !file_of(stager->shm, item, &(struct file){0}) &&
            !copy_exists(order->plan->cache, item->key))
            item->result = STAGED_NO_ROOM;
}

int stager_run(struct stager_order order)
{
    static struct stager stager;
    struct pool *pool = &stager.engine.pool;
    struct mounts *mounts;
    stager.order = order;
    stager.shm = order.plan->cache->shm;
    stager.run = order.plan->cache->run;
    stager.began = time_now();
    if (mounts_read(NULL, &mounts) < 0 ||
        engine_init(&stager.engine, order.plan, mounts, order.quota,
                    (struct producer){.context = &stager, next_task, task_done}) < 0)
        return -ENOMEM;

    int error;
    for (usec_t pause; !(error = make_pass(&stager, &pause)) && pause;) {
        usleep((useconds_t)pause);
        LOCK_SCOPE(&pool->lock);
        stager.pass++;
    }
    pthread_mutex_lock(&pool->lock);
    pool->is_stopped = true;
    pthread_mutex_unlock(&pool->lock);
    save_progress(&stager);
    if (!error)
        drop_evicted(&stager);
    stager.run->outcome.complete = !error;
    return error;
}
