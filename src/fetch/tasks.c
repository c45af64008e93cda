#include "fetch/tasks.h"

#include "cache/copy.h"
#include "fetch/databases.h"
#include "fetch/frozen.h"
#include "fetch/stamps.h"
#include "fetch/throttle.h"
#include "shm/names.h"
#include "util/array.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DATABASE_FLAGS = FILE_DATABASE | FILE_COMMITTED | FILE_GUARDED };

/* One task at work on one source. */
struct work {
    const struct tools *tools;
    const struct task *task;
    struct source *source;
    void *buffer;
    struct report report;
};

static void stop_waiters(const struct work *work)
{
    struct shm *shm = work->tools->cache->shm;
    if (work->source->file) {
        work->source->file->flags |= FILE_NO_ROOM;
        waitq_wake(shm, file_id(shm, work->source->file));
    }
}

/* Takes in how an attempt to store went. -EAGAIN is a lost race, and no fault of the cache. */
static bool stored(struct work *work, int status)
{
    struct outcome *outcome = &work->tools->cache->run->outcome;
    if (status == 0)
        return true;
    if (status == -ENOSPC || status == -EDQUOT)
        outcome->cache_full = true;
    else if (status != -EAGAIN)
        outcome->cache_error = -status;
    work->report.result = status == -EAGAIN ? TASK_FUTILE : TASK_NO_ROOM;
    if (status != -EAGAIN)
        stop_waiters(work);
    return false;
}

static size_t bytes_of(const struct work *work, uint64_t first, uint64_t count)
{
    return min_u64(count * BLOCK_SIZE, work->source->attrs.size - first * BLOCK_SIZE);
}

static bool read_blocks(struct work *work, uint64_t first, uint64_t count, enum reading reading)
{
    bool warm = reading != READ_TO_KEEP;
    struct cache *cache = work->tools->cache;
    size_t size = bytes_of(work, first, count);
    work->report.asked_server = true;
    uint64_t began = source_reader(work->source, reading) < 0 ? 0 : shm_now(cache->shm);
    ssize_t got =
        source_read(work->source, reading, work->buffer, copy_charge(size), first * BLOCK_SIZE);
    if (warm)
        cache->run->outcome.read_ahead = true;
    if (got == (ssize_t)size) {
        if (size >= BLOCK_SIZE && !warm)
            work->report.read_time = shm_now(cache->shm) - began;
        return true;
    }
    if (got >= 0 && work->source->file) /* its size has changed */
        file_kill(cache->shm, work->source->file);
    work->report.result = TASK_FUTILE;
    stop_waiters(work);
    return false;
}

static void warm_blocks(struct work *work, uint64_t first, uint64_t count)
{
    if (work->task->warmth == WARM_ALWAYS ||
        (work->task->warmth == WARM_IF_FULL && work->report.result == TASK_NO_ROOM))
        (void)read_blocks(work, first, count, READ_TO_WARM);
}

static void fetch_claimed(struct work *work, uint64_t first, uint64_t count)
{
    const struct tools *tools = work->tools;
    struct file *file = work->source->file;
    size_t size = bytes_of(work, first, count);
    if (!stored(work, quota_reserve(tools->quota, copy_charge(size)))) {
        copy_unclaim(tools->cache, file, first, count);
        warm_blocks(work, first, count);
    } else if (!read_blocks(work, first, count,
                            work->task->warmth == WARM_ALWAYS ? READ_TO_KEEP_AND_WARM
                                                              : READ_TO_KEEP) ||
               !stored(work,
                       copy_store(tools->cache, file, first * BLOCK_SIZE, work->buffer, size))) {
        quota_settle(tools->quota, copy_charge(size), 0);
        copy_unclaim(tools->cache, file, first, count);
    } else {
        quota_settle(tools->quota, copy_charge(size), copy_charge(size));
        file->flags &= ~(uint32_t)FILE_NO_ROOM;
        tools->cache->run->outcome.fetched_bytes += size;
    }
}

static bool can_store(struct work *work)
{
    const struct tools *tools = work->tools;
    struct file *file = work->source->file;
    if (!file || file->state == COPY_WHOLE) {
        if (work->task->warmth != WARM_ALWAYS)
            work->report.result = TASK_FUTILE;
        return false;
    }
    if (tools->cache->run->outcome.cache_slow) {
        work->report.result = TASK_NO_ROOM;
        stop_waiters(work);
        return false;
    }
    return stored(work, copy_create(tools->cache, tools->quota, file)) &&
           file->state == COPY_PARTIAL;
}

/* Waits until what is read can be kept. The job is not made to wait with us for a coarse tick. */
static bool await_settling(struct work *work)
{
    const struct cache *cache = work->tools->cache;
    for (uint64_t now; (now = shm_now(cache->shm)) < work->source->settled;) {
        uint64_t left = work->source->settled - now;
        if (left > FINE_TICK && cache->run->finishing)
            return false;
        if (left > FINE_TICK)
            stop_waiters(work);
        usleep((useconds_t)min_u64(left, FINE_TICK));
    }
    return true;
}

/* Each block is fetched by whoever claims it, in this run or another. */
static void fetch_blocks(struct work *work, uint64_t first, uint64_t end)
{
    if ((work->task->guess && source_may_be_offline(work->source)) || !await_settling(work)) {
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
               copy_claim(work->tools->cache, work->source->file, block + count))
            count++;
        if (count)
            fetch_claimed(work, block, count);
        else if (work->task->warmth == WARM_ALWAYS)
            warm_blocks(work, block, 1);
        block += count ? count : 1;
    }
}

static bool needs_inspection(const struct file *file)
{
    uint32_t flags = file->flags & DATABASE_FLAGS;
    return copy_is_filled(file) ||
           (file->state == COPY_WHOLE && flags && flags != (FILE_DATABASE | FILE_COMMITTED));
}

/* Asks the server whether the file is still this version, and if so publishes a copy that is
 * filled. */
static bool confirm(struct work *work)
{
    const struct tools *tools = work->tools;
    struct file *file = work->source->file;
    bool filled = copy_is_filled(file);
    bool inspects = needs_inspection(file);
    uint32_t flags = inspects ? database_flags(tools->cache, work->source) : 0;
    work->report.asked_server = true;
    if (!source_confirm(tools->sources, work->source))
        return false;
    if (inspects) {
        file->flags |= flags;
        file->flags &= flags | ~(uint32_t)DATABASE_FLAGS;
    }
    if (filled) {
        int status = copy_publish(tools->cache, tools->quota, file);
        if (status != -EAGAIN)
            (void)stored(work, status);
    }
    return !file->dead;
}

static bool is_finished(const struct work *work)
{
    const struct file *file = work->source->file;
    return work->task->warmth != WARM_ALWAYS && file && file->state == COPY_WHOLE;
}

static void peek(struct work *work, int fd)
{
    if (source_may_be_offline(work->source))
        return;
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    (void)source_read(work->source, READ_TO_WARM, work->buffer, PEEK_SIZE, 0);
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL);
    work->tools->cache->run->outcome.read_ahead = true;
}

static struct binding bind_source(struct work *work)
{
    struct source *source = work->source;
    struct binding binding = {.checked = source->opened, .flags = source->flags};
    if (!source->file)
        return binding;
    bool peeks =
        work->task->peeks && source->attrs.size > SMALL_FILE && source->file->state == COPY_ABSENT;
    int fd =
        work->task->attrs_only ? -1 : source_reader(source, peeks ? READ_TO_WARM : READ_TO_KEEP);
    bool readable = fd >= 0;
    _Atomic uint32_t *absences = &work->tools->cache->run->absences;
    if (source->attrs.size > SMALL_FILE && source->file->state != COPY_ABSENT &&
        !source->file->made_here)
        *absences = 0;
    else if (source->attrs.size > SMALL_FILE && readable && !work->task->guess)
        (*absences)++;
    if (readable && peeks)
        peek(work, fd);
    if (readable && source->attrs.size <= SMALL_FILE && source->file->state != COPY_WHOLE)
        fetch_blocks(work, 0, blocks_in(source->attrs.size));
    if (!confirm(work))
        return binding;
    struct shm *shm = work->tools->cache->shm;
    struct binding before = name_binding(shm, source->name);
    binding.file = file_id(shm, source->file);
    if (readable ||
        (work->task->attrs_only && before.file == binding.file && before.flags & NAME_READABLE))
        binding.flags |= NAME_READABLE;
    return binding;
}

struct report task_check(const struct tools *tools, const struct task *task, void *buffer)
{
    struct shm *shm = tools->cache->shm;
    struct work work = {tools, task, NULL, buffer, {0}};
    struct binding binding;
    name_at(shm, task->name)->checker = tools->cache->run_id;
    /* The first look may go by the client's old attributes, which the second then has anew. */
    for (int look = 0; look < 2; look++) {
        work.source = source_get(tools->sources, task->name, true);
        binding = bind_source(&work);
        bool changed = work.source->file && work.source->file->dead;
        /* A name that is looked at, read or removed next must not wait for the close. */
        if (!changed || look == 1) {
            frozen_keep(tools->cache, task->name, &binding);
            name_bind(shm, task->name, binding);
            name_at(shm, task->name)->checker = 0;
            waitq_wake(shm, task->name);
        }
        source_release(tools->sources, work.source,
                       task->attrs_only || task->peeks || is_finished(&work) ||
                           work.source->attrs.size <= SMALL_FILE);
        if (!changed)
            break;
    }
    return work.report;
}

struct report task_range(const struct tools *tools, const struct task *task, void *buffer)
{
    struct work work = {tools, task, source_get(tools->sources, task->name, false), buffer, {0}};
    uint64_t first = task->offset / BLOCK_SIZE;
    uint64_t end = work.source->usable
                       ? blocks_in(min_u64(task->offset + task->length, work.source->attrs.size))
                       : 0;
    if (first < end)
        fetch_blocks(&work, first, end);
    else
        work.report.result = TASK_FUTILE;
    if (work.source->file && copy_is_filled(work.source->file) && confirm(&work))
        frozen_keep_whole(tools->cache, task->name);
    source_release(tools->sources, work.source, is_finished(&work));
    return work.report;
}

struct listing task_list(const struct task *task)
{
    struct listing listing = {.complete = true};
    char path[SHORT_PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)(strrchr(task->sibling, '/') + 1 - task->sibling),
             task->sibling);
    DIR *dir = opendir(path);
    size_t used = 0;
    size_t capacity = 0;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        size_t size = strlen(entry->d_name) + 1;
        if (entry->d_type != DT_REG && entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;
        if (listing.count == task->length || !ARRAY_RESERVE(listing.text, capacity, used + size)) {
            listing.complete = listing.count < task->length;
            break;
        }
        memcpy(listing.text + used, entry->d_name, size);
        used += size;
        listing.count++;
    }
    if (dir)
        closedir(dir);
    return listing;
}

struct report task_touch(const struct tools *tools, const struct task *task, void *buffer)
{
    struct stat st;
    const char *path = name_path(tools->cache->shm, task->name);
    if (stat(path, &st) < 0) {
        if (errno == ENOENT)
            name_note_missing(tools->cache->shm, tools->cache->run, task->name);
        return (struct report){.result = TASK_FUTILE};
    }
    if (!task->length || !S_ISREG(st.st_mode) || !st.st_blocks)
        return (struct report){0};
    struct source *source = source_get(tools->sources, task->name, false);
    bool wanted = source->usable && !source_may_be_offline(source);
    for (uint64_t at = 0; wanted && at < task->length && !tools->cache->run->finishing;
         at += MAX_REQUEST)
        if (source_read(source, READ_TO_WARM, buffer, MAX_REQUEST, at) < MAX_REQUEST)
            break;
    source_release(tools->sources, source, true);
    (void)stat(path, &st); /* reading has made the client forget the access time */
    return (struct report){0};
}
