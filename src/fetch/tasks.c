#include "fetch/tasks.h"

#include "cache/copy.h"
#include "fetch/dirs.h"
#include "fetch/frozen.h"
#include "fetch/hints.h"
#include "fetch/libraries.h"
#include "fetch/parents.h"
#include "fetch/sqlite_lmdb.h"
#include "fetch/throttle.h"
#include "fetch/timestamps.h"
#include "shm/debug_log.h"
#include "shm/drafts.h"
#include "shm/external.h"
#include "shm/frozen.h"
#include "shm/names.h"
#include "shm/runs.h"
#include "sys/residence.h"
#include "util/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* One task at work on one source. */
struct work {
    struct cache *cache;
    struct quota *quota;
    struct sources *sources;
    const struct task *task;
    struct source *source;
    void *buffer;
    struct task_report report;
    const struct draft *draft; /* of this very version, or NULL */
};

/* What is done for a guess is logged as "guess", whatever the call. */
static void log_decision(const struct work *work, const char *call, enum action action,
                         enum reason reason)
{
    char path[SHORT_PATH_MAX];
    if (debug_log_is_on() && name_path(work->cache->shm, NULL, work->task->name, path))
        debug_log_add(work->task->is_guess ? "guess" : call, action, reason, path, 0);
}

/* Lets the jobs that wait for this file know that no more of it is coming. */
static void release_waiters(const struct work *work)
{
    if (work->source->file)
        (void)file_set_flags(work->source->file, FILE_NO_ROOM);
}

static void refuse_to_store(struct work *work, enum reason reason)
{
    work->report.result = TASK_NO_ROOM;
    release_waiters(work);
    log_decision(work, "fetch", ACTION_REFUSE, reason);
}

/* Records a failure to store, and passes `error` on. -EAGAIN is a lost race, and no fault of the
 * cache. */
static int note_store_error(struct work *work, int error)
{
    struct outcome *outcome = &work->cache->run->outcome;
    if (error == -EAGAIN) {
        work->report.result = TASK_FUTILE;
    } else if (error) {
        bool is_full = error == -ENOSPC || error == -EDQUOT;
        if (is_full)
            outcome->cache_full = true;
        else
            outcome->cache_error = error;
        refuse_to_store(work, is_full ? REASON_CACHE_FULL : REASON_CACHE_FAILED);
    }
    return error;
}

static size_t bytes_of(const struct work *work, uint64_t first, uint64_t count)
{
    return min_u64(count * BLOCK_SIZE, work->source->attrs.size - first * BLOCK_SIZE);
}

static int read_blocks(struct work *work, uint64_t first, uint64_t count, enum reading reading)
{
    bool warm = reading != READ_TO_KEEP;
    struct cache *cache = work->cache;
    size_t size = bytes_of(work, first, count);
    if (work->draft && !warm) {
        memcpy(work->buffer, (const char *)(work->draft + 1) + first * BLOCK_SIZE, size);
        return 0;
    }
    work->report.asked_server = true;
    usec_t began = source_reader(work->source, reading) < 0 ? 0 : shm_now(cache->shm);
    ssize_t got =
        source_read(work->source, reading, work->buffer, copy_footprint(size), first * BLOCK_SIZE);
    if (warm)
        cache->run->outcome.read_ahead = true;
    const struct file *file = work->source->file;
    if (got == (ssize_t)size || (got > (ssize_t)size && file && file_flags(file) & FILE_IS_START)) {
        if (size >= BLOCK_SIZE && !warm)
            work->report.read_time = shm_now(cache->shm) - began;
        return 0;
    }
    if (got >= 0 && file) /* its size has changed */
        file_kill(file);
    work->report.result = TASK_FUTILE;
    release_waiters(work);
    return got < 0 ? (int)got : -ESTALE;
}

static void warm_blocks(struct work *work, uint64_t first, uint64_t count)
{
    if (work->task->page_cache == WARM_ALWAYS ||
        (work->task->page_cache == WARM_IF_FULL && work->report.result == TASK_NO_ROOM))
        (void)read_blocks(work, first, count, READ_TO_WARM);
}

static void fetch_claimed(struct work *work, uint64_t first, uint64_t count)
{
    struct file *file = work->source->file;
    size_t size = bytes_of(work, first, count);
    uint64_t charge = copy_footprint(size);
    if (note_store_error(work, quota_reserve(work->quota, charge)) < 0) {
        blocks_unclaim(file, first, first + count, work->cache->run);
        warm_blocks(work, first, count);
        return;
    }
    bool warms = work->task->page_cache == WARM_ALWAYS;
    int error = read_blocks(work, first, count, warms ? READ_TO_KEEP_AND_WARM : READ_TO_KEEP);
    if (!error)
        error = note_store_error(
            work, copy_store(work->cache, file, first * BLOCK_SIZE, work->buffer, size));
    quota_settle(work->quota, charge, error ? 0 : charge);
    blocks_unclaim(file, first, first + count, work->cache->run);
    if (!error) {
        (void)file_clear_flags(file, FILE_NO_ROOM);
        work->cache->run->outcome.fetched_bytes += size;
        log_decision(work, "fetch", ACTION_FETCH, REASON_NONE);
    }
}

/* Whether there is a partial copy to store blocks in. It makes one if it can. */
static bool can_store(struct work *work)
{
    struct file *file = work->source->file;
    if (!file || file_state(file) == COPY_WHOLE) {
        if (work->task->page_cache != WARM_ALWAYS)
            work->report.result = TASK_FUTILE;
        return false;
    }
    if (work->cache->run->outcome.cache_slow) {
        refuse_to_store(work, REASON_CACHE_SLOW);
        return false;
    }
    return note_store_error(work, copy_create(work->cache, work->quota, file)) == 0 &&
           file_state(file) == COPY_PARTIAL;
}

/* Waits until what is read can be kept, or returns -ECANCELED if the run ends first. A coarse tick
 * is too long to make the job wait with us. */
static int await_settling(struct work *work)
{
    const struct cache *cache = work->cache;
    for (usec_t now; (now = shm_now(cache->shm)) < work->source->settled;) {
        usec_t left = work->source->settled - now;
        if (left > FINE_TICK && cache->run->finishing)
            return -ECANCELED;
        if (left > FINE_TICK)
            release_waiters(work);
        usleep((useconds_t)min_u64(left, FINE_TICK));
    }
    return 0;
}

/* Each block is fetched by whoever claims it, in this run or another. */
static void fetch_blocks(struct work *work, uint64_t first, uint64_t end)
{
    if ((work->task->is_guess && source_may_be_offline(work->source)) || await_settling(work) < 0) {
        work->report.result = TASK_FUTILE;
        return;
    }
    if (!can_store(work)) {
        warm_blocks(work, first, end - first);
        return;
    }
    for (uint64_t block = first; block < end && work->report.result != TASK_FUTILE;) {
        uint64_t count = 0;
        while (block + count < end &&
               block_claim(work->source->file, block + count, work->cache->run))
            count++;
        if (count)
            fetch_claimed(work, block, count);
        else if (work->task->page_cache == WARM_ALWAYS)
            warm_blocks(work, block, 1);
        block += count ? count : 1;
    }
}

/* Whether to find out if the file is a database, and in which state: when its copy has just been
 * filled, and at each check while it is a database that is not safe to serve. */
static bool needs_inspection(const struct file *file)
{
    return copy_is_filled(file) ||
           (file_state(file) == COPY_WHOLE && database_was_unsafe(file_flags(file)));
}

/* Asks the server whether the file is still this version, and if so publishes a copy that is
 * filled. */
static bool confirm(struct work *work, bool is_new_source)
{
    struct file *file = work->source->file;
    bool filled = copy_is_filled(file);
    bool inspects = S_ISREG(file->attrs.mode) && needs_inspection(file);
    uint32_t flags = inspects ? database_flags(work->cache, work->source) : 0;
    work->report.asked_server = true;
    bool needs_own_check = !is_new_source || filled || flags;
    if (!(needs_own_check ? source_confirm : source_confirm_once)(work->sources, work->source))
        return false;
    if (inspects) {
        (void)file_set_flags(file, flags);
        (void)file_clear_flags(file, DATABASE_FLAG_MASK & ~flags);
    }
    if (filled) {
        int status = copy_publish(work->cache, work->quota, file);
        if (status != -EAGAIN)
            (void)note_store_error(work, status);
    }
    return !file_is_dead(file);
}

static bool is_finished(const struct work *work)
{
    const struct file *file = work->source->file;
    return work->task->page_cache != WARM_ALWAYS && file && file_state(file) == COPY_WHOLE;
}

/* Warms the start of the file, and keeps the kernel from reading further ahead. */
static void peek(struct work *work, int fd)
{
    if (source_may_be_offline(work->source))
        return;
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    (void)source_read(work->source, READ_TO_WARM, work->buffer, PEEK_SIZE, 0);
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL);
    work->cache->run->outcome.read_ahead = true;
}

static bool finds_resident(struct work *work)
{
    struct source *source = work->source;
    if (!work->task->spares_resident || !source->usable || !may_be_resident(&source->attrs) ||
        file_state(source->file) != COPY_ABSENT || file_flags(source->file) & FILE_NOT_RESIDENT ||
        run_device_kind(work->cache->run, source->attrs.id.dev) != DEVICE_REMOTE)
        return false;
    int fd = source_reader(source, READ_TO_WARM);
    if (fd >= 0 && pages_are_resident(fd, source->attrs.size, 0)) {
        work->report.result = TASK_RESIDENT;
        return true;
    }
    (void)file_set_flags(source->file, FILE_NOT_RESIDENT);
    return false;
}

/* A link's target never changes, so no check has to follow the read. Returns whether it is saved.
 */
static bool save_target(struct work *work)
{
    const struct source *source = work->source;
    struct iovec target = {work->buffer, source->attrs.size};
    if (file_state(source->file) == COPY_ABSENT && !work->task->lacks_room &&
        source_settles(work->sources, source) &&
        source_read_link(source, target.iov_base, PATH_MAX) == (ssize_t)target.iov_len)
        (void)copy_save(work->cache, work->quota, source->file, &target, 1, true);
    return file_state(source->file) == COPY_WHOLE;
}

/* Checks the source, and returns the binding that its name is to get. */
static struct binding check_source(struct work *work)
{
    struct source *source = work->source;
    struct binding binding = {.checked = source->opened, .flags = source->flags};
    if (!source->file)
        return binding;
    bool peeks = work->task->peeks && source->attrs.size > SMALL_FILE &&
                 file_state(source->file) == COPY_ABSENT;
    bool attrs_only = work->task->attrs_only || !source->usable ||
                      (work->task->lacks_room && file_state(source->file) == COPY_ABSENT);
    bool needs_no_open = work->draft || (source->usable && file_state(source->file) == COPY_WHOLE &&
                                         source_rights_are_known(work->sources, source, R_OK));
    int fd =
        attrs_only || needs_no_open
            ? -1
            : source_reader(source, peeks || finds_resident(work) ? READ_TO_WARM : READ_TO_KEEP);
    bool readable = fd >= 0 || needs_no_open;
    if (fd >= 0 || (!attrs_only && !needs_no_open && file_state(source->file) == COPY_WHOLE))
        source_note_rights(work->sources, source, readable);
    /* The libraries go by this count in deciding whether a large file is worth waiting for. */
    _Atomic uint32_t *absences = &work->cache->run->helper.absences;
    if (source->usable && file_state(source->file) != COPY_ABSENT &&
        !(file_flags(source->file) & FILE_MADE_HERE))
        *absences = 0;
    else if (readable && !work->task->is_guess && !work->draft)
        (*absences)++;
    if (readable && peeks)
        peek(work, fd);
    if (readable && !work->task->lacks_room && source->attrs.size <= SMALL_FILE &&
        file_state(source->file) != COPY_WHOLE)
        fetch_blocks(work, 0, blocks_in(source->attrs.size));
    if (!confirm(work, true))
        return binding;
    struct shm *shm = work->cache->shm;
    struct binding before = name_binding(shm, source->name);
    binding.file = source->file->id;
    if (S_ISLNK(source->attrs.mode))
        readable = save_target(work);
    if (readable || (attrs_only && before.file == binding.file && before.flags & NAME_READABLE))
        binding.flags |= NAME_READABLE;
    return binding;
}

static bool is_frozen(const struct work *work)
{
    char path[SHORT_PATH_MAX], respelled[SHORT_PATH_MAX];
    const struct run *run = work->cache->run;
    return run->frozen.count && name_path(work->cache->shm, run, work->task->name, path) &&
           frozen_respell(run, path, respelled);
}

/* A stat need be no fresher than the client's own attributes, and the source's lookup has left
 * those there. A check is worth a further request only if it will outlast them. */
static bool lookup_is_enough(const struct work *work)
{
    const struct source *source = work->source;
    return work->task->attrs_only && source->file && !source_is_fresh(source) &&
           (work->task->is_guess || !(source->traits & FS_FUSE)) && !is_frozen(work);
}

static bool fits_source(const struct work *work, const struct draft *draft)
{
    const struct source *source = work->source;
    return source->usable && !source->settled &&
           work->task->length == draft_size_for(draft->attrs.size) &&
           attrs_same_version(&draft->attrs, &source->attrs);
}

/* Whether the file has no copy, and the job is about to read it and make a draft. */
static bool is_left_to_job(struct work *work)
{
    const struct source *source = work->source;
    if (!work->task->awaits_draft || !source->usable || !source->file ||
        file_state(source->file) != COPY_ABSENT)
        return false;
    work->cache->run->helper.absences++;
    work->report.result = TASK_FUTILE;
    return true;
}

static void check_name(struct work *work)
{
    const struct task *task = work->task;
    struct cache *cache = work->cache;
    struct shm *shm = cache->shm;
    if (!task->overrides_frozen && frozen_spares_check(cache, task->name, task->attrs_only)) {
        name_end_check(shm, task->name);
        return;
    }
    AUTO_FREE struct draft *room = task->length ? malloc(task->length) : NULL;
    const struct draft *draft =
        room && draft_get(shm, task->offset, room, task->length) ? room : NULL;
    name_begin_check(shm, task->name, cache->run);
    /* The first attempt may go by the client's outdated attributes, which its check refreshes. */
    for (int attempt = 0; attempt < 2; attempt++) {
        work->source = source_get(work->sources, task->name, true);
        work->draft = draft && fits_source(work, draft) ? draft : NULL;
        if (is_left_to_job(work) || lookup_is_enough(work)) {
            name_end_check(shm, task->name);
            source_release(work->sources, work->source, true);
            return;
        }
        struct binding binding = check_source(work);
        bool changed = work->source->file && file_is_dead(work->source->file);
        /* The name is bound first, so that a job that uses it next need not wait for the close. */
        if (!changed || attempt == 1) {
            frozen_keep(cache, task->name, &binding);
            name_bind(shm, task->name, binding);
            name_end_check(shm, task->name);
            if (!binding.file)
                log_decision(work, "check", ACTION_REFUSE,
                             changed ? REASON_CHANGED : work->source->refusal);
        }
        source_release(work->sources, work->source,
                       task->attrs_only || task->peeks || is_finished(work) ||
                           work->report.result == TASK_RESIDENT ||
                           work->source->attrs.size <= SMALL_FILE);
        if (!changed)
            break;
    }
}

static void fetch_range(struct work *work)
{
    const struct task *task = work->task;
    struct source *source = work->source = source_get(work->sources, task->name, false);
    uint64_t first = task->offset / BLOCK_SIZE;
    uint64_t end =
        source->usable ? blocks_in(min_u64(task->offset + task->length, source->attrs.size)) : 0;
    if (first < end)
        fetch_blocks(work, first, end);
    else
        work->report.result = TASK_FUTILE;
    if (source->file && copy_is_filled(source->file) && confirm(work, false))
        frozen_keep_whole(work->cache, task->name);
    source_release(work->sources, source, is_finished(work));
}

void note_change_found(struct shm *shm, struct run *run)
{
    if (run->config.is_close_to_open) {
        run->external.has_found_change = true;
        run_note_external_input(shm, run);
    }
}

static void renew_check(struct work *work)
{
    struct shm *shm = work->cache->shm;
    struct run *run = work->cache->run;
    handle_t name = work->task->name;
    struct binding binding = name_binding(shm, name);
    char path[SHORT_PATH_MAX];
    name_begin_check(shm, name, run);
    if (name_path(shm, run, name, path) && sources_traits_at(work->sources, path) & FS_FUSE)
        parents_look_up(path);
    if (binding.file && !name_renew(shm, run, name, binding, true))
        note_change_found(shm, run);
    name_end_check(shm, name);
}

struct task_report task_run(const struct fetcher *fetcher, const struct task *task, void *buffer)
{
    static void (*const handlers[])(struct work *) = {
        [TASK_CHECK] = check_name,
        [TASK_RANGE] = fetch_range,
        [TASK_RENEW] = renew_check,
    };
    if (task->kind == TASK_HINT || task->kind == TASK_SAMPLE)
        return hint_run(fetcher, task, buffer);
    if (task->kind == TASK_NEEDS)
        return needs_task_run(fetcher, task);
    if (task->kind == TASK_DIR || task->kind == TASK_DRAFT || task->kind == TASK_ENTRIES ||
        task->kind == TASK_LIST)
        return dir_task_run(fetcher, task);
    struct work work = {fetcher->cache, fetcher->quota, fetcher->sources, task, .buffer = buffer};
    handlers[task->kind](&work);
    return work.report;
}
