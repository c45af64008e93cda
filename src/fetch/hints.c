#include "fetch/hints.h"

#include "cache/copy.h"
#include "fetch/frozen.h"
#include "fetch/samples.h"
#include "fetch/sources.h"
#include "fetch/throttle.h"
#include "shm/blocks.h"
#include "shm/debug_log.h"
#include "shm/events.h"
#include "shm/external.h"
#include "shm/fd_store.h"
#include "shm/names.h"
#include "sys/check.h"
#include "util/cleanup.h"

#include <errno.h>
#include <unistd.h>

enum {
    /* A check that is older is renewed. To reopen an original, the job needs one from the last
     * second (ORIGINAL_LEASE), and the client's own attributes may last no longer. */
    FRESH_CHECK = 500 * MILLISECOND,
    NO_SERVER_IS_FASTER = 150, /* microseconds */
    DEVICES = 16,
    PROBES = 8,
};

struct hint_work {
    const struct fetcher *fetcher;
    struct shm *shm;
    struct run *run;
    const struct task *task;
    char path[SHORT_PATH_MAX];
    struct task_report report;
};

/* A mount may keep nothing of what is read, as with FUSE's direct_io, and to read ahead there would
 * only double the load. This counts the probes in a row that have found so, by the hash of the
 * device, or is negative once one has not. Any thread writes it. */
static _Atomic int futile_probes[DEVICES];

static void run_part(struct hint_work *work, struct task part, void *buffer)
{
    part.name = work->task->name;
    part.is_guess = true;
    struct task_report report = task_run(work->fetcher, &part, buffer);
    work->report.asked_server |= report.asked_server;
    if (report.result != TASK_DONE)
        work->report.result = report.result;
}

static bool needs_check(const struct hint_work *work)
{
    struct binding binding = name_binding(work->shm, work->task->name);
    const struct file *file = file_load(work->shm, binding.file, &(struct file){0});
    if (!file || file_is_dead(file) || binding.checked <= work->run->started)
        return !frozen_spares_check(work->fetcher->cache, work->task->name, false);
    return !(binding.flags & NAME_FROZEN) && shm_now(work->shm) > binding.checked + FRESH_CHECK;
}

/* The server is asked before the source is opened, so that one request serves both. */
static struct source *checked_source(struct hint_work *work)
{
    handle_t name = work->task->name;
    struct sources *sources = work->fetcher->sources;
    fs_traits traits = sources_traits_at(sources, work->path);
    struct attrs seen;
    usec_t began = shm_begin_check(work->shm);
    int status = attrs_check(traits, work->path, false, true, &seen);
    work->report.asked_server = true;

    struct source *source = source_get(sources, name, true);
    bool is_seen = status == 0 && traits == source->traits && same_inode(seen.id, source->attrs.id);
    bool holds = source->file && (is_seen ? file_confirm(source->file, &seen, began)
                                          : source_confirm(sources, source));
    struct binding before = name_binding(work->shm, name);
    struct binding binding = {began, holds ? source->file->id : 0, source->flags};
    if (holds && before.file == binding.file)
        binding.flags |= before.flags & NAME_READABLE;
    if (before.file && before.file != binding.file && before.checked > work->run->started)
        note_change_found(work->shm, work->run);
    frozen_keep(work->fetcher->cache, name, &binding);
    name_bind(work->shm, name, binding);
    return source;
}

static void store_range(struct hint_work *work, uint64_t offset, uint64_t length, void *buffer)
{
    for (uint64_t at = offset - offset % BLOCK_SIZE;
         at < offset + length && work->report.result != TASK_FUTILE; at += MAX_REQUEST)
        run_part(work,
                 (struct task){.kind = TASK_RANGE,
                               .page_cache = WARM_IF_FULL,
                               .offset = at,
                               .length = (uint32_t)min_u64(MAX_REQUEST, offset + length - at)},
                 buffer);
}

/* A descriptor that nobody else has, or a negative errno. */
static int own_descriptor(struct hint_work *work, const struct source *source,
                          struct fd_store_key key)
{
    int socket = fd_store_ask(work->shm, work->run, key);
    int fd = socket < 0 ? socket : fd_store_receive(socket, O_CLOEXEC);
    if (fd >= 0)
        return fd;
    work->report.asked_server = true;
    fd = source_reopen(source, 0);
    if (fd == -EMFILE || fd == -ENFILE)
        (void)fd_store_shrink(work->shm, work->run);
    return fd;
}

/* Reads a byte again, and sees whether that takes as long as all of them did. */
static void probe(struct hint_work *work, _Atomic int *futile, int fd, uint64_t offset, usec_t took)
{
    usec_t began = shm_now(work->shm);
    if (pread(fd, &(char){0}, 1, (off_t)offset) != 1)
        return;
    if (shm_now(work->shm) - began < took / 4)
        *futile = -1;
    else if (*futile >= 0)
        ++*futile;
}

static void read_ahead(struct hint_work *work, struct source *source, int fd, struct access access)
{
    _Atomic int *futile = &futile_probes[hash_mix(0, source->attrs.id.dev) % DEVICES];
    if (*futile >= PROBES)
        return;
    usec_t began = shm_now(work->shm);
    const struct range ranges[] = {{0, access.head}, {access.offset, access.length}};
    (void)source_warm(source, fd, ranges, 2);
    usec_t took = shm_now(work->shm) - began;
    work->run->outcome.read_ahead = true;
    if (took < NO_SERVER_IS_FASTER)
        return;
    work->report.asked_server = true;
    if (*futile >= 0)
        probe(work, futile, fd, access.length ? access.offset : 0, took);
    /* The kernel drops pages that were used only once first, and may do so within milliseconds. */
    for (size_t i = 0; i < 2 && *futile < 0; i++)
        (void)touch_pages(fd, ranges[i]);
}

static void take_sample(struct hint_work *work, const struct source *source, int fd,
                        struct access access)
{
    struct scouts *scouts = work->fetcher->scouts;
    if (!scouts || !access.head)
        return;
    if (!access.is_whole)
        sample_head(scouts, work->path, &source->attrs, fd);
    else if (work->task->kind == TASK_SAMPLE && source->attrs.size <= MODEL_MAX)
        sample_whole(scouts, work->path, &source->attrs, fd);
}

static void sample_copy(struct hint_work *work, const struct source *source, struct access access)
{
    AUTO_CLOSE int fd = copy_reopen(work->fetcher->cache, source->file, O_RDONLY);
    if (fd >= 0)
        take_sample(work, source, fd, access);
}

/* What the job reads from a small original may be a message, and would cost it a deferred check
 * (client/observations.c). A check from here spares it that. A file that it may be polling is
 * left out, since others may be doing so too, and bring newer bytes into the page cache. */
static void vouch_for_pages(struct hint_work *work, struct source *source)
{
    if (source->attrs.size <= SMALL_FILE && work->run->config.is_close_to_open &&
        !run_is_opaque(work->shm, work->run) && !work->task->may_be_polled &&
        source_confirm(work->fetcher->sources, source))
        (void)file_set_flags(source->file, FILE_WARM);
}

/* The job must not wait for blocks of this file that nobody will fetch. */
static void warm(struct hint_work *work, struct source *source, struct access access)
{
    struct fd_store_key key = fd_store_key_of(work->run, source->name, &source->attrs);
    bool opens = access.opens && work->run->fd_store.shards;
    if (access.opens)
        work->run->fd_store.is_wanted = true;
    if (work->task->kind == TASK_HINT && !work->task->may_store)
        (void)file_set_flags(source->file, FILE_NO_ROOM);
    AUTO_CLOSE int own = opens ? own_descriptor(work, source, key) : -1;
    int fd = opens ? own : source_reader(source, READ_TO_WARM);
    if (fd < 0)
        return;
    (void)file_clear_flags(source->file, FILE_WARM);
    read_ahead(work, source, fd, access);
    take_sample(work, source, fd, access);
    if (opens) {
        vouch_for_pages(work, source);
        (void)fd_store_put(work->shm, work->run, key, own);
    }
    debug_log_add("hint", ACTION_FETCH, REASON_NONE, work->path, 0);
}

/* Cuts an access to the file's size, and to what is fetched ahead. */
static struct access fit(struct access access, uint64_t size)
{
    access.head =
        (uint32_t)min_u64(access.is_whole ? size : min_u64(access.head, size), ACCESS_MAX);
    access.length =
        (uint32_t)min_u64(min_u64(access.length, ACCESS_MAX), size - min_u64(size, access.offset));
    return access;
}

/* Small reads are quicker from the original than from blocks that have to be fetched for them. */
static bool is_worth_storing(struct access access, uint64_t size)
{
    return access_bytes(&access) >= size / 2 || access.length >= LARGE_READ;
}

struct task_report hint_run(const struct fetcher *fetcher, const struct task *task, void *buffer)
{
    struct hint_work work = {fetcher, fetcher->cache->shm, fetcher->cache->run, task, .path = ""};
    bool is_hint = task->kind == TASK_HINT;
    bool is_open = is_hint && task->access.opens;
    if (!name_path(work.shm, work.run, task->name, work.path))
        return work.report;
    if (task->may_store && is_open && !(name_binding(work.shm, task->name).flags & NAME_READABLE))
        run_part(&work, (struct task){.kind = TASK_CHECK}, buffer);

    if (is_open)
        name_begin_check(work.shm, task->name, work.run);
    bool checks = is_open && needs_check(&work);
    /* In such a run each stat of the job's goes to the client, whose entry may have run out. */
    if (is_open && !checks && run_is_opaque(work.shm, work.run))
        (void)attrs_of_client(AT_FDCWD, work.path, 0, &(struct attrs){0});
    struct source *source =
        checks ? checked_source(&work) : source_get(fetcher->sources, task->name, false);
    struct access access = fit(task->access, source->attrs.size);
    uint64_t size = source->attrs.size;
    bool is_alive = source->usable && source->file && !file_is_dead(source->file);
    bool is_cached = is_alive && file_state(source->file) == COPY_WHOLE;
    bool is_wanted = is_alive && !is_cached && !source_may_be_offline(source);
    if (is_cached && !is_hint)
        sample_copy(&work, source, access);
    bool stores = is_wanted && task->may_store && work.report.result == TASK_DONE &&
                  is_worth_storing(access, size);
    if (is_wanted && !stores)
        warm(&work, source, access);
    if (is_open)
        name_end_check(work.shm, task->name);
    source_release(fetcher->sources, source, !stores && access.is_whole);

    if (is_open && is_cached && !(name_binding(work.shm, task->name).flags & NAME_READABLE))
        run_part(&work, (struct task){.kind = TASK_CHECK, .lacks_room = true}, NULL);
    if (stores && access_bytes(&access) >= size / 2)
        store_range(&work, 0, min_u64(size, 2 * ACCESS_MAX), buffer);
    else if (stores)
        store_range(&work, access.offset, access.length, buffer);
    return work.report;
}
