#include "prefetch/helper.h"

#include "cache/catalog.h"
#include "cache/copy.h"
#include "cache/manifest.h"
#include "job/child.h"
#include "prefetch/maintenance.h"
#include "prefetch/proxy.h"
#include "prefetch/scouts.h"
#include "prefetch/watch.h"
#include "shm/debug_log.h"
#include "shm/frozen.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "util/cleanup.h"

#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_WINDOW = 64 * MIB,
    USUAL_AHEAD = 16 * MIB,
    LOG_SHARE = 128,     /* of the job's memory, for the log of accesses */
    EVENTS_AT_ONCE = 64, /* few, so that tasks start meanwhile */
    LARGE_ALLOCATION = 128 * KIB,

    SCOUT_TICK = MILLISECOND, /* a scout cannot wake the helper for its first hints */
    BUSY_TICK = 5 * MILLISECOND,
    IDLE_TICK = 200 * MILLISECOND,
    BUSY_FOR = SECOND, /* after the last event */
    WATCH_PAUSE = 10 * MILLISECOND,
    UNCACHEABLE_FOR = SECOND, /* after a check that found so, until the next is worth making */

    /* When the job has ended: for starting tasks on what it used, and for those under way. */
    FINISH_GRACE = 100 * MILLISECOND,
    FINISH_TIMEOUT = 500 * MILLISECOND,
    STOP_TIMEOUT = 2 * SECOND, /* for all of that and for saving, before the helper is killed */
    STOP_SLICE = 10 * MILLISECOND,
};

struct helper {
    const struct engine_plan *plan;
    struct shm *shm;
    struct run *run;
    struct watch watch;           /* the main thread's */
    struct scout_watch scouts;    /* the same */
    struct proxy_threads proxies; /* the same */
    uint32_t stalls;              /* the same; see event_take */

    struct engine engine; /* its lock is over the policy */
    struct policy *policy;
    struct maintenance maintenance;
};

static handle_t name_for(void *context, const char *path)
{
    struct helper *helper = context;
    helper->run->hints.serving = true;
    return name_add(helper->shm, helper->run, path);
}

static int path_of(void *context, handle_t name, char path[static SHORT_PATH_MAX])
{
    struct helper *helper = context;
    return name_path(helper->shm, helper->run, name, path) ? 0 : -ESTALE;
}

/* It also claims the file for this run, so that its copy is not evicted. */
static struct file_info info_of(void *context, handle_t name)
{
    struct shm *shm = ((struct helper *)context)->shm;
    struct run *run = ((struct helper *)context)->run;
    struct binding binding = name_binding(shm, name);
    struct file *file = file_load(shm, binding.file, &(struct file){0});
    struct file_info info = {.state = STATE_UNCHECKED, .was_ignored = binding.flags & NAME_IGNORED};
    if (!binding.checked && !name_exists(shm, name))
        return (struct file_info){.state = STATE_IGNORED};
    if (binding.checked <= run->started || frozen_has_lapsed(shm, run, binding) ||
        (binding.file && !(file && file_admits(file, run))))
        return info;
    if (info.was_ignored) {
        info.state = STATE_IGNORED;
    } else if (file) {
        file_keep(file, run);
        info.state = !(binding.flags & NAME_READABLE) ? STATE_ATTRS_ONLY
                     : file_state(file) == COPY_WHOLE ? STATE_WHOLE
                                                      : STATE_INCOMPLETE;
        info.size = file->attrs.size;
        info.is_dir = S_ISDIR(file->attrs.mode);
        info.has_copy = file_state(file) != COPY_ABSENT;
        info.is_read_ahead = run_device_traits(run, file->attrs.id.dev) & FS_READS_AHEAD;
        info.needs_renewal = recheck_is_due(shm, run, name);
    } else if (shm_now(shm) < binding.checked + UNCACHEABLE_FOR) {
        info.state = STATE_UNCACHEABLE;
    }
    return info;
}

static bool has_range(void *context, handle_t name, uint64_t offset, uint64_t length)
{
    struct shm *shm = ((struct helper *)context)->shm;
    const struct file *file = file_load(shm, name_binding(shm, name).file, &(struct file){0});
    uint64_t end = file ? blocks_in(min_u64(offset + length, file->attrs.size)) : 0;
    return file && file_state(file) == COPY_PARTIAL &&
           blocks_first_missing(file, offset / BLOCK_SIZE, end) >= end;
}

static bool next_task(void *context, enum urgency least, uint32_t max_length, struct task *task)
{
    struct helper *helper = context;
    if (helper->run->finishing && least == URGENCY_GUESS)
        least = URGENCY_NEEDED;
    return !run_is_paused(helper->run) && policy_next(helper->policy, least, max_length, task);
}

/* At the end of the run, the main thread is waiting for the work to run out. */
static void wake_if_finishing(struct helper *helper)
{
    if (helper->run->finishing)
        futex_wake(&helper->run->events.helper_asleep);
}

static void task_done(void *context, const struct task *task, const struct task_report *report)
{
    struct helper *helper = context;
    if (report->read_time)
        maintenance_saw_read(&helper->maintenance, report->read_time);
    if (report->entries.size)
        policy_take_entries(helper->policy, task, report->entries);
    if (report->needs.size)
        policy_take_needs(helper->policy, report->needs);
    policy_done(helper->policy, task, report->result);
    /* An EVENT_AWAITED may have come after the task had ended the check. */
    if ((task->kind == TASK_CHECK || task->kind == TASK_HINT) &&
        name_checker(helper->shm, task->name) == helper->run &&
        !policy_will_check(helper->policy, task->name))
        name_end_check(helper->shm, task->name);
    helper->run->helper.lacks_room = policy_is_full(helper->policy);
    wake_if_finishing(helper);
}

static bool maintain(void *context)
{
    struct helper *helper = context;
    if (!maintenance_step(&helper->maintenance))
        return false;
    wake_if_finishing(helper);
    return true;
}

/* A job need not wait to map a file that could never be whole in the cache. Returns whether the
 * event is such a map. */
static bool refuse_map(struct helper *helper, const struct event *event, const char *path)
{
    struct file file;
    if (event->kind != EVENT_MAP || event->flags & EVENT_UNSEEN ||
        !file_load(helper->shm, name_binding(helper->shm, event->name).file, &file) ||
        file.attrs.size <= helper->plan->limits.size)
        return false;
    helper->run->outcome.cache_full = true;
    (void)file_set_flags(&file, FILE_NO_ROOM);
    debug_log_add("fetch", ACTION_REFUSE, REASON_TOO_LARGE, path, 0);
    return true;
}

static void take_event(struct helper *helper, const struct event *event)
{
    char path[SHORT_PATH_MAX];
    if (path_of(helper, event->name, path) < 0 || refuse_map(helper, event, path))
        return;
    if (event->kind == EVENT_OPEN)
        (void)name_note_use(helper->shm, event->name);
    watch_event(&helper->watch, event);
    struct file file;
    if (!policy_event(helper->policy, event) &&
        file_load(helper->shm, name_binding(helper->shm, event->name).file, &file))
        (void)file_set_flags(&file, FILE_NO_ROOM);
    if (event->flags & EVENT_AWAITED && !policy_will_check(helper->policy, event->name))
        name_end_check(helper->shm, event->name);
}

/* Returns whether there were any. */
static bool take_events(struct helper *helper)
{
    struct event event;
    size_t count = 0;
    LOCK_SCOPE(&helper->engine.pool.lock);
    for (; count < EVENTS_AT_ONCE && event_take(helper->run, &event, &helper->stalls); count++)
        take_event(helper, &event);
    if (count)
        pool_wake(&helper->engine.pool);
    return count > 0;
}

static void take_watched_reads(struct helper *helper)
{
    struct event reads[MAX_WATCHED];
    size_t count = watch_poll(&helper->watch, reads);
    if (!count)
        return;
    LOCK_SCOPE(&helper->engine.pool.lock);
    for (size_t i = 0; i < count; i++)
        (void)policy_event(helper->policy, &reads[i]);
    pool_wake(&helper->engine.pool);
}

static void serve(struct helper *helper)
{
    usec_t last_event = shm_now(helper->shm);
    usec_t last_watch = last_event;
    while (!helper->run->finishing) {
        usec_t now = shm_now(helper->shm);
        helper->run->helper.alive_at = now;
        if (take_events(helper))
            last_event = now;
        if (is_time(&last_watch, WATCH_PAUSE, now))
            take_watched_reads(helper);
        proxy_threads_tick(&helper->proxies);
        maintenance_tick(&helper->maintenance, now);
        scout_watch_tick(&helper->scouts, now);
        bool is_busy = helper->scouts.running || helper->watch.count ||
                       now < last_event + BUSY_FOR || run_holds_any(helper->run);
        event_wait(helper->run, helper->scouts.awaits_hints ? SCOUT_TICK
                                : is_busy                   ? BUSY_TICK
                                                            : IDLE_TICK);
    }
}

/* Gives the engine a little time for what the job has used, stops it, and records the outcome. */
static void wind_down(struct helper *helper)
{
    struct pool *pool = &helper->engine.pool;
    struct outcome *outcome = &helper->run->outcome;
    for (size_t taken = 0; taken < RUN_EVENTS && take_events(helper); taken += EVENTS_AT_ONCE)
        continue;
    scout_watch_stop(&helper->scouts);
    usec_t began = shm_now(helper->shm);
    LOCK_SCOPE(&pool->lock);
    policy_stop_predicting(helper->policy);
    bool is_idle;
    for (;;) {
        usec_t now = shm_now(helper->shm);
        helper->run->helper.alive_at = now;
        pool->is_stopped = now > began + FINISH_GRACE;
        is_idle = !pool->working && (!pool->is_waking || pool->is_stopped);
        if (is_idle || now > began + FINISH_TIMEOUT)
            break;
        pthread_mutex_unlock(&pool->lock);
        (void)futex_wait(&helper->run->events.helper_asleep, 0, MILLISECOND / 4);
        pthread_mutex_lock(&pool->lock);
    }
    pool->is_stopped = true;
    struct use_totals totals = tracker_totals(policy_tracker(helper->policy));
    outcome->files += totals.files;
    outcome->wanted_bytes += totals.bytes;
    outcome->origin_reads = policy_reads(helper->policy).all;
    outcome->foreseen_reads = policy_reads(helper->policy).foreseen;
    if (outcome->fetched_bytes)
        copies_save_progress(helper->plan->cache);
    outcome->complete = is_idle;
}

/* Threads may still be waiting for the storage when this returns, so the process must exit. */
static void run_helper(const struct engine_plan *plan)
{
    static struct helper helper;
    struct cache *cache = plan->cache;
    /* Left to itself, glibc raises this threshold, and each arena then keeps a freed listing. */
    (void)mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
    struct policy_limits limits = {.window = min_u64(MAX_WINDOW, plan->memory / MEMORY_SHARE),
                                   .warm = plan->memory / 4,
                                   .cache = plan->limits.size,
                                   .ahead = memory_share(plan->memory, USUAL_AHEAD),
                                   .log = plan->memory / LOG_SHARE,
                                   .predicts = cache->run->config.lookahead != LOOKAHEAD_OFF};
    cache->run->helper.most_warmed = limits.warm;
    helper = (struct helper){.plan = plan,
                             .shm = cache->shm,
                             .run = cache->run,
                             .proxies = {.shm = cache->shm, .run = cache->run}};
    struct index_view index = {&helper, name_for, path_of, info_of, has_range};
    helper.policy = policy_new(index, limits);
    if (!helper.policy ||
        engine_init(&helper.engine, plan, plan->mounts, quota_new(cache, plan->limits),
                    (struct producer){&helper, next_task, task_done, maintain}) < 0)
        return;
    maintenance_init(&helper.maintenance, plan, &helper.engine, helper.policy);
    helper.scouts = (struct scout_watch){&helper.engine, policy_lookahead(helper.policy), index,
                                         .memory = plan->memory};
    serve(&helper);
    proxies_recall(cache->shm, cache->run);
    wind_down(&helper);
    maintenance_save_history(&helper.maintenance);
    maintenance_save_order(&helper.maintenance);
    catalog_update(cache, false);
    if (cache->run->outcome.fetched_bytes)
        manifest_renew(cache, plan->state, MANIFEST_MOST_CATALOG);
}

pid_t helper_start(const struct engine_plan *plan)
{
    struct run *run = plan->cache->run;
    pid_t parent = getpid();
    run->helper.alive_at = shm_now(plan->cache->shm);
    pid_t pid = fork();
    if (pid < 0) {
        run->helper.alive_at = 0;
        return -errno;
    }
    if (pid > 0)
        return pid;
    become_worker_process("hither-helper", parent, (int[]){plan->cache->root, plan->cache->copies},
                          2);
    umask(0077);
    run_helper(plan);
    run->helper.alive_at = 0;
    _exit(0);
}

bool helper_stop(struct cache *cache, pid_t helper)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    cache->run->finishing = true;
    event_wake(cache->run);

    usec_t deadline = time_now() + STOP_TIMEOUT;
    struct timespec slice = usec_to_timespec(STOP_SLICE);
    int status = 0;
    while (waitpid(helper, &status, WNOHANG) == 0) {
        if (!time_until(deadline)) {
            kill(helper, SIGKILL); /* it may hang where no signal reaches, so it is not reaped */
            return true;
        }
        (void)sigtimedwait(&child, NULL, &slice);
    }
    return WIFEXITED(status);
}
