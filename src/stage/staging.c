#include "stage/staging.h"

#include "cache/copy.h"
#include "cache/manifest.h"
#include "fetch/frozen.h"
#include "shm/frozen.h"
#include "shm/names.h"
#include "stage/tree.h"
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

static void fail(struct staging *staging, const char *path, const char *problem)
{
    staging->summary.failures++;
    staging->on_failure(staging->context, path, problem);
}

/* In doubt it is taken for remote, and its check decides. */
static bool may_be_remote(const struct engine_plan *plan, const struct found *found)
{
    const struct mount *mount = mounts_find(plan->mounts, found_real(found));
    return !mount || mount->kind == MOUNT_REMOTE || plan->rules.dir_count ||
           strcmp(mount->type, "autofs") == 0;
}

static void choose_files(struct staging *staging)
{
    struct staging_summary *summary = &staging->summary;
    struct stage_item *item = staging->items;
    uint64_t room = summary->capacity = quota_capacity(staging->quota);
    for (size_t i = 0; i < staging->found.count; i++) {
        const struct found *found = &staging->found.items[i];
        if (found->error)
            fail(staging, found->path, strerror(-found->error));
        if (!found_is_file(found))
            continue;
        uint64_t charge = copy_footprint(found->size) + COPY_OVERHEAD +
                          (found->size > SMALL_FILE ? 2 * DISK_BLOCK : 0);
        *item = (struct stage_item){found, .result = STAGED_NOT_YET};
        if (!found->size || !may_be_remote(staging->plan, found)) {
            item->result = STAGED_NEEDLESS;
        } else if (charge > room) {
            item->result = STAGED_NO_ROOM;
        } else {
            room -= charge;
            summary->planned_bytes += found->size;
        }
        summary->wanted_bytes += item->result == STAGED_NEEDLESS ? 0 : found->size;
        item++;
    }
}

int staging_plan(struct staging *staging, const struct string_list *roots)
{
    struct cache *cache = staging->cache = staging->plan->cache;
    staging->summary = (struct staging_summary){.cache = cache->dir, .dry_run = staging->dry_run};
    staging->found = (struct gathering){staging->includes, staging->excludes,
                                        .progress = staging->on_search, staging->context};
    staging->quota = quota_new(cache, staging->plan->limits);
    cache->run->helper.alive_at = shm_now(cache->shm);
    if (!staging->quota || gather_paths(&staging->found, roots) < 0 ||
        !(staging->items = calloc(staging->found.files + 1, sizeof *staging->items)))
        return -ENOMEM;
    choose_files(staging);
    return 0;
}

/* The living record that a name is bound to, or NULL. */
static const struct file *file_of(struct shm *shm, handle_t name, struct file *out)
{
    return file_load(shm, name_binding(shm, name).file, out) && !file_is_dead(out) ? out : NULL;
}

static bool is_over_rate(const struct staging *staging)
{
    const struct run *run = staging->cache->run;
    uint64_t asked = run->outcome.fetched_bytes + run->helper.in_flight;
    return staging->rate && (double)asked > (double)staging->rate * seconds_since(staging->began);
}

/* The bytes of files that have been checked go before further checks. */
static bool next_task(void *context, enum urgency least, uint32_t max_length, struct task *task)
{
    struct staging *staging = context;
    if (least > URGENCY_NEEDED || is_over_rate(staging))
        return false;
    bool is_slow = staging->rate && staging->rate < LOW_RATE;
    if (spans_take(&staging->spans, is_slow ? BLOCK_SIZE : max_length, task))
        return true;
    while (staging->next < staging->end) {
        size_t index = staging->next++;
        struct stage_item *item = &staging->items[index];
        if (item->result != STAGED_NOT_YET)
            continue;
        item->name = name_add(staging->cache->shm, staging->cache->run, found_real(item->found));
        if (item->name) {
            *task = (struct task){.kind = TASK_CHECK,
                                  .name = item->name,
                                  .tag = index,
                                  .attrs_only = staging->dry_run,
                                  .overrides_frozen = true};
            return true;
        }
        item->result = STAGED_NO_ROOM;
    }
    return false;
}

/* The check has fetched a small file already, so such a copy counts as held only if it is older. */
static void on_checked(struct staging *staging, struct stage_item *item)
{
    const struct file *file = file_of(staging->cache->shm, item->name, &(struct file){0});
    if (!file)
        return;
    if (staging->pass == 0 &&
        (!(file_flags(file) & FILE_MADE_HERE) || file->attrs.size > SMALL_FILE))
        staging->held += item->held =
            file_state(file) == COPY_WHOLE ? file->attrs.size : copy_bytes_present(file);
    if (staging->dry_run)
        return;
    if (item->found->real) /* the job will use the link */
        frozen_keep_link(staging->cache, item->name, item->found->path);
    if (file_state(file) != COPY_WHOLE && file->attrs.size > SMALL_FILE &&
        name_binding(staging->cache->shm, item->name).flags & NAME_READABLE)
        spans_add(&staging->spans, (struct span){item->name, WARM_NEVER, 0, file->attrs.size});
}

static void task_done(void *context, const struct task *task, const struct task_report *report)
{
    struct staging *staging = context;
    if (task->kind == TASK_CHECK)
        on_checked(staging, &staging->items[task->tag]);
    else if (report->result != TASK_DONE)
        spans_drop(&staging->spans, task->name, WARM_NEVER);
}

static void save_progress(struct cache *cache)
{
    copies_save_progress(cache);
    catalog_update(cache, true);
}

static void update_rate(struct staging *staging)
{
    staging->summary.fetched_bytes = staging->cache->run->outcome.fetched_bytes;
    staging->summary.seconds = seconds_since(staging->began);
}

/* Goes once through the items from `next` to `end` that are left. Returns 0 or -EINTR. */
static int make_round(struct staging *staging)
{
    struct pool *pool = &staging->engine.pool;
    bool is_over = false;
    for (usec_t saved = time_now(); !is_over; usleep(TICK)) {
        staging->cache->run->helper.alive_at = shm_now(staging->cache->shm);
        pthread_mutex_lock(&pool->lock);
        is_over = staging->next == staging->end && !staging->spans.count && !pool->working;
        uint64_t done = staging->held + staging->cache->run->outcome.fetched_bytes;
        if (!is_over)
            pool_wake(pool);
        pthread_mutex_unlock(&pool->lock);
        update_rate(staging);
        if (!staging->on_fetch(staging->context, done))
            return -EINTR;
        if (time_now() > saved + SAVE_PAUSE) {
            save_progress(staging->cache);
            saved = time_now();
        }
    }
    return 0;
}

static enum stage_result result_of(const struct staging *staging, const struct stage_item *item,
                                   const struct file *file)
{
    const struct outcome *outcome = &staging->cache->run->outcome;
    uint32_t flags = name_binding(staging->cache->shm, item->name).flags;
    if (flags & NAME_IGNORED)
        return STAGED_NEEDLESS;
    if (file && file_state(file) == COPY_WHOLE && (flags & NAME_READABLE || staging->dry_run))
        return STAGED_WHOLE;
    if (staging->dry_run)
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

static void keep_record(const struct cache *cache, struct stage_item *item, const struct file *file)
{
    item->key = file->key;
    item->only_since = file->only_since;
    item->is_as_found = file->attrs.size == item->found->size &&
                        same_file_time(file->attrs.ctime, item->found->ctime);
    item->is_frozen = frozen_covers(cache->shm, cache->run, item->name, file);
}

/* Sets the results that are final, from `first` on. Returns how long to wait before another pass,
 * or 0 if none would help. A file may have been new, or another run may have been fetching a part
 * of it. */
static usec_t settle_results(const struct staging *staging, size_t first)
{
    usec_t pause = 0;
    for (size_t i = first; i < staging->end; i++) {
        struct stage_item *item = &staging->items[i];
        if (item->result != STAGED_NOT_YET)
            continue;
        const struct file *file = file_of(staging->cache->shm, item->name, &(struct file){0});
        enum stage_result result = result_of(staging, item, file);
        if (result == STAGED_WHOLE)
            keep_record(staging->cache, item, file);
        if (result == STAGED_CHANGING && staging->pass == 0)
            pause = max_u64(pause, max_u64(time_to_rest(item->found), LEAST_PAUSE));
        else if (result == STAGED_UNREADABLE && staging->pass + 1 < PASSES)
            pause = max_u64(pause, LEAST_PAUSE);
        else
            item->result = result;
    }
    return pause;
}

/* A pass is made in rounds, each small enough for the index to hold all of its files at once. Sets
 * `*pause` as settle_results gives it. Returns 0 or -EINTR. */
static int make_pass(struct staging *staging, usec_t *pause)
{
    *pause = 0;
    for (size_t first = 0; first < staging->found.files; first = staging->end) {
        pthread_mutex_lock(&staging->engine.pool.lock);
        staging->next = first;
        staging->end =
            min_u64(staging->found.files, first + staging->cache->shm->capacity / ROUND_SHARE);
        pthread_mutex_unlock(&staging->engine.pool.lock);
        if (make_round(staging) < 0)
            return -EINTR;
        *pause = max_u64(*pause, settle_results(staging, first));
        if (staging->end < staging->found.files)
            save_progress(staging->cache);
    }
    return 0;
}

/* A copy whose record has been forgotten may have been evicted to make room for a later one. */
static void drop_evicted(const struct staging *staging)
{
    for (struct stage_item *item = staging->items; item < staging->items + staging->found.files;
         item++)
        if (item->result == STAGED_WHOLE &&
            !file_of(staging->cache->shm, item->name, &(struct file){0}) &&
            !copy_exists(staging->cache, item->key))
            item->result = STAGED_NO_ROOM;
}

int staging_fetch(struct staging *staging)
{
    struct pool *pool = &staging->engine.pool;
    struct mounts *mounts;
    staging->began = time_now();
    if (mounts_read(NULL, &mounts) < 0 ||
        engine_init(&staging->engine, staging->plan, mounts, staging->quota,
                    (struct producer){.context = staging, next_task, task_done}) < 0)
        return -ENOMEM;

    int error;
    for (usec_t pause; !(error = make_pass(staging, &pause)) && pause;) {
        usleep((useconds_t)pause);
        LOCK_SCOPE(&pool->lock);
        staging->pass++;
    }
    pthread_mutex_lock(&pool->lock);
    pool->is_stopped = true;
    pthread_mutex_unlock(&pool->lock);
    save_progress(staging->cache);
    if (!error)
        drop_evicted(staging);
    staging->cache->run->outcome.complete = !error;
    return error;
}

static void make_tree(struct staging *staging, time_t until)
{
    int error = tree_make(staging, until, staging->tree);
    if (!error)
        staging->summary.tree = staging->tree;
    else if (error == -ESTALE)
        fail(staging, staging->tree, "it has changed, or found no room");
    else if (error == -ENODATA)
        fail(staging, staging->tree, "it is excluded, or no file or folder");
    else
        fail(staging, staging->tree, strerror(-error));
}

void staging_finish(struct staging *staging, time_t until, bool shortens_pins)
{
    struct cache *cache = staging->cache;
    struct staging_summary *summary = &staging->summary;
    for (size_t i = 0; i < staging->found.files; i++) {
        const struct stage_item *item = &staging->items[i];
        bool is_whole = item->result == STAGED_WHOLE;
        summary->files[item->result]++;
        summary->bytes[item->result] += item->found->size;
        summary->held_bytes += item->held;
        summary->needs_frozen |=
            is_whole && item->only_since && !staging->makes_tree && !item->is_frozen;
        if (is_whole && until && !staging->dry_run)
            (void)copy_pin(cache, item->key, until, shortens_pins);
        if (item->result == STAGED_UNREADABLE)
            fail(staging, item->found->path, "it cannot be read");
        else if (item->result == STAGED_CHANGING)
            fail(staging, item->found->path, "it is being written");
    }
    if (cache->run->outcome.cache_error)
        fail(staging, cache->dir, strerror(-cache->run->outcome.cache_error));
    update_rate(staging);
    summary->pinned_until = until > time(NULL) ? until : 0;
    if (staging->dry_run)
        return;
    if (staging->makes_tree && !summary->failures)
        make_tree(staging, until);
    manifest_renew(cache, staging->plan->state, UINT64_MAX);
}
