#include "stage/stager.h"

#include "cache/catalog.h"
#include "cache/copy.h"
#include "fetch/frozen.h"
#include "fetch/tasks.h"
#include "fetch/throttle.h"
#include "prefetch/spans.h"
#include "shm/names.h"
#include "util/clock.h"
#include "util/pool.h"

#include <errno.h>
#include <unistd.h>

enum { MOST_THREADS = 64, MEMORY_SHARE = 32, PASSES = 3, TICK = 2 * MILLISECOND };

/* Seconds between notes of progress, which are what a kill leaves; and for a new file to come to
 * rest. */
static const double save_pause = 1, longest_rest = 3.2;

struct stager {
    const struct staging *staging;
    struct shm *shm;
    struct run *run;
    struct tools tools;
    double began;

    struct pool workers; /* its lock is over the rest */
    struct throttle throttle;
    struct spans spans;
    size_t next;
    uint64_t held;
    int pass;
    bool stopped;
};

static struct file *file_of(struct shm *shm, const struct errand *errand)
{
    struct file *file = errand->name ? file_at(shm, name_binding(shm, errand->name).file) : NULL;
    return file && !file->dead ? file : NULL;
}

const struct file *stager_file(const struct cache *cache, const struct errand *errand)
{
    const struct file *file = file_of(cache->shm, errand);
    return file && file->state == COPY_WHOLE ? file : NULL;
}

static uint64_t bytes_in(const struct file *file)
{
    if (!file || file->state == COPY_WHOLE)
        return file ? file->attrs.size : 0;
    return min_u64(file->attrs.size, (uint64_t)file->blocks_present * BLOCK_SIZE);
}

static void carry_out(struct stager *stager, const struct task *task, void *buffer)
{
    uint64_t weight = task->kind == TASK_RANGE ? task->length : BLOCK_SIZE;
    stager->run->in_flight += weight;
    pool_unlock(&stager->workers);
    uint64_t began = shm_now(stager->shm);
    struct report report =
        (task->kind == TASK_CHECK ? task_check : task_range)(&stager->tools, task, buffer);
    pool_relock(&stager->workers);
    stager->run->in_flight -= weight;
    if (report.asked_server)
        throttle_done(&stager->throttle, weight, began, shm_now(stager->shm));
    if (task->kind == TASK_RANGE && report.result != TASK_DONE)
        spans_drop(&stager->spans, task->name, WARM_NEVER);
}

/* A check fetches a small file at once. */
static void check(struct stager *stager, struct errand *errand, void *buffer)
{
    bool only_look = stager->staging->only_look;
    errand->name = name_add(stager->shm, stager->run, found_real(errand->found));
    if (!errand->name) {
        errand->result = STAGED_NO_ROOM;
        return;
    }
    carry_out(stager,
              &(struct task){.kind = TASK_CHECK, .name = errand->name, .attrs_only = only_look},
              buffer);
    struct file *file = file_of(stager->shm, errand);
    if (file && errand->found->real && !only_look) /* the job will use the link */
        frozen_keep_link(stager->tools.cache, errand->name, errand->found->path);
    if (file && stager->pass == 0 && (!file->made_here || file->attrs.size > SMALL_FILE))
        stager->held += errand->held = bytes_in(file);
    if (file && file->state != COPY_WHOLE && !only_look && file->attrs.size > SMALL_FILE &&
        name_binding(stager->shm, errand->name).flags & NAME_READABLE)
        spans_add(&stager->spans, (struct span){errand->name, WARM_NEVER, 0, file->attrs.size});
}

static bool is_held_back(const struct stager *stager)
{
    double rate = (double)stager->staging->rate;
    return stager->stopped ||
           (rate > 0 && (double)(stager->run->outcome.fetched_bytes + stager->run->in_flight) >
                            rate * (clock_now() - stager->began));
}

static bool work(void *context, void *buffer)
{
    struct stager *stager = context;
    const struct staging *staging = stager->staging;
    struct task task;
    if (is_held_back(stager) || !throttle_admits(&stager->throttle, stager->run->in_flight))
        return false;
    uint32_t size = staging->rate && staging->rate < 16 * MAX_REQUEST
                        ? BLOCK_SIZE
                        : throttle_request_size(&stager->throttle);
    if (spans_take(&stager->spans, size, &task)) {
        carry_out(stager, &task, buffer);
        return true;
    }
    while (stager->next < staging->count && staging->errands[stager->next].result != STAGED_NOT_YET)
        stager->next++;
    if (stager->next == staging->count)
        return false;
    check(stager, &staging->errands[stager->next++], buffer);
    return true;
}

static void save_progress(const struct stager *stager)
{
    for (uint32_t id = 1; id < stager->shm->files.used; id++)
        copy_save_progress(stager->tools.cache, file_at(stager->shm, id));
    catalog_update(stager->tools.cache, true);
}

static bool make_pass(struct stager *stager)
{
    const struct staging *staging = stager->staging;
    bool over = false;
    bool wanted = true;
    for (double saved = clock_now(); !over && wanted; usleep(TICK)) {
        stager->run->helper_alive_at = shm_now(stager->shm);
        pthread_mutex_lock(&stager->workers.lock);
        over = stager->next == staging->count && !stager->spans.count && !stager->workers.working;
        uint64_t done = stager->held + stager->run->outcome.fetched_bytes;
        if (!over)
            pool_wake(&stager->workers);
        pthread_mutex_unlock(&stager->workers.lock);
        wanted = staging->progress(staging->context, done);
        if (clock_now() > saved + save_pause) {
            save_progress(stager);
            saved = clock_now();
        }
    }
    return wanted;
}

static enum staged result_of(const struct stager *stager, const struct errand *errand)
{
    const struct outcome *outcome = &stager->run->outcome;
    const struct file *file = file_of(stager->shm, errand);
    uint32_t flags = name_binding(stager->shm, errand->name).flags;
    if (flags & NAME_IGNORED)
        return STAGED_NEEDLESS;
    if (file && file->state == COPY_WHOLE && (flags & NAME_READABLE || stager->staging->only_look))
        return STAGED_WHOLE;
    if (stager->staging->only_look)
        return STAGED_NOT_YET;
    if (!file)
        return access(found_real(errand->found), R_OK) == 0 ? STAGED_CHANGING : STAGED_UNREADABLE;
    return flags & NAME_READABLE && (outcome->cache_full || outcome->cache_error)
               ? STAGED_NO_ROOM
               : STAGED_UNREADABLE;
}

/* Returns the seconds to wait before another pass, or a negative number if none would help. A file
 * may have been new, or another run may have been fetching a part of it. */
static double judge(const struct stager *stager)
{
    double pause = -1;
    for (size_t i = 0; i < stager->staging->count; i++) {
        struct errand *errand = &stager->staging->errands[i];
        if (errand->result != STAGED_NOT_YET)
            continue;
        enum staged result = result_of(stager, errand);
        bool again = stager->pass + 1 < PASSES &&
                     (result == STAGED_UNREADABLE || (result == STAGED_CHANGING && !stager->pass));
        double age = clock_seconds(CLOCK_REALTIME) - (double)errand->found->ctime.sec;
        double rest = result == STAGED_CHANGING && age >= 0 ? longest_rest - age : 0;
        if (again)
            pause = rest > pause && rest > 0.1 ? rest : pause > 0.1 ? pause : 0.1;
        else
            errand->result = result;
    }
    return pause;
}

int stager_run(const struct staging *staging)
{
    static struct stager stager; /* its threads outlive this call */
    const struct engine_plan *plan = staging->plan;
    struct cache *cache = plan->cache;
    struct mounts *mounts;
    if (mounts_read(NULL, &mounts) < 0)
        return -ENOMEM;
    struct scope *scope = scope_new(cache->shm, cache->run, mounts, plan->rules);
    stager = (struct stager){staging,
                             cache->shm,
                             cache->run,
                             {cache, staging->quota, sources_new(cache, scope)},
                             .began = clock_now()};
    if (!scope || !stager.tools.sources)
        return -ENOMEM;
    unsigned threads =
        (unsigned)max_u64(4, min_u64(MOST_THREADS, plan->memory / MEMORY_SHARE / MAX_REQUEST));
    throttle_init(&stager.throttle, (uint64_t)threads * MAX_REQUEST);
    pool_init(&stager.workers, threads, MAX_REQUEST, work, &stager);

    bool wanted = make_pass(&stager);
    for (double pause; wanted && (pause = judge(&stager)) >= 0; wanted = make_pass(&stager)) {
        usleep((useconds_t)(pause * 1e6));
        pthread_mutex_lock(&stager.workers.lock);
        stager.pass++;
        stager.next = 0;
        pthread_mutex_unlock(&stager.workers.lock);
    }
    pthread_mutex_lock(&stager.workers.lock);
    stager.stopped = true;
    pthread_mutex_unlock(&stager.workers.lock);
    save_progress(&stager);
    cache->run->outcome.complete = wanted;
    return wanted ? 0 : -EINTR;
}
