#include "why/waits.h"

#include "node/kernel.h"
#include "shm/shm.h"
#include "sys/attrs.h"
#include "sys/raw.h"
#include "util/clock.h"
#include "why/channels.h"
#include "why/loaded.h"
#include "why/syscalls.h"

#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

enum { CALL_TEXT = 256, PAGE = 4096, LIKELY_DESCRIPTORS = 32 };

/* Seconds. SQLite sleeps for at most a tenth of one between tries. */
static const double retry_pause = 0.25;

struct file {
    char path[PATH_MAX];
    bool is_dir;
    uint64_t size; /* 0 if not known */
};

enum sight { SEEN_STORAGE, SEEN_OTHER, SEEN_NOTHING };

static ssize_t read_call(const struct thread *thread, char text[static CALL_TEXT])
{
    return kernel_read(text, CALL_TEXT, "/proc/%d/task/%d/syscall", thread->pid, thread->tid);
}

static enum sight find_descriptor(const struct thread *thread, int fd, struct file *file)
{
    char link[64];
    struct kernel_statx stx = {0};
    snprintf(link, sizeof link, "/proc/%d/task/%d/fd/%d", thread->pid, thread->tid, fd);
    if (kernel_link(file->path, sizeof file->path, "%s", link) < 0)
        return SEEN_NOTHING;
    if (*file->path != '/')
        return SEEN_OTHER;
    /* Not stat, which may ask the server. */
    if (SYS(NR_STATX, AT_FDCWD, link, STATX_CACHED, STATX_BASIC_FIELDS, &stx) < 0)
        return channel_of(thread->pid, thread->tid) == CHANNEL_PIPE ? SEEN_OTHER : SEEN_STORAGE;
    file->is_dir = S_ISDIR(stx.mode);
    file->size = stx.size;
    return S_ISREG(stx.mode) || S_ISDIR(stx.mode) ? SEEN_STORAGE : SEEN_OTHER;
}

/* The next page may not be mapped, and a read fails as a whole part. */
static bool read_text(const struct thread *thread, uint64_t address, char text[static PATH_MAX])
{
    size_t first = PAGE - address % PAGE;
    struct iovec here = {text, PATH_MAX};
    struct iovec there[] = {{(void *)address, first},
                            {(void *)(address + first), PATH_MAX - first}};
    ssize_t got = process_vm_readv(thread->tid, &here, 1, there, 2, 0);
    return got > 0 && memchr(text, '\0', (size_t)got);
}

static enum sight find_path(const struct thread *thread, int dirfd, uint64_t address,
                            struct file *file)
{
    char name[PATH_MAX] = "";
    if (address && !read_text(thread, address, name))
        return SEEN_NOTHING;
    if (!*name)
        return find_descriptor(thread, dirfd, file);
    if (channel_of(thread->pid, thread->tid) == CHANNEL_PIPE)
        return SEEN_OTHER;
    ssize_t length = 0;
    if (*name != '/' && dirfd == AT_FDCWD)
        length = kernel_link(file->path, PATH_MAX, "/proc/%d/cwd", thread->tid);
    else if (*name != '/')
        length = kernel_link(file->path, PATH_MAX, "/proc/%d/fd/%d", thread->tid, dirfd);
    if (length < 0)
        return SEEN_NOTHING;
    snprintf(file->path + length, PATH_MAX - (size_t)length, "%s%s", length ? "/" : "", name);
    return SEEN_STORAGE;
}

static bool settle(struct lookout *lookout, struct thread *thread, const struct file *file)
{
    if (!places_find(lookout->places, thread->pid, file->path, file->is_dir, &thread->place))
        return false;
    uint64_t hash = hash_text(file->path, strlen(file->path));
    if (thread->place.remote && file->size && !file->is_dir && hash != thread->file)
        footprint_add(lookout->footprint, hash, file->size);
    thread->file = file->size ? hash : 0;
    thread->placed = true;
    return true;
}

static uint64_t offset_of(const struct thread *thread, const struct system_call *call,
                          const struct call_meaning *meaning)
{
    char text[64];
    if (meaning->offset != NO_ARGUMENT && (int64_t)call->arguments[meaning->offset] >= 0)
        return call->arguments[meaning->offset];
    (void)kernel_read(text, sizeof text, "/proc/%d/fdinfo/%d", thread->tid,
                      (int)call->arguments[meaning->fd]);
    return kernel_number(text, "pos");
}

/* A thread has read in a row if the bytes that it has read since the last look account for the way
 * that it has come, from there or from the start of a new file. */
static enum activity read_pattern(struct thread *thread, uint64_t offset, uint64_t size)
{
    char text[64];
    (void)kernel_read(text, sizeof text, "/proc/%d/task/%d/io", thread->pid, thread->tid);
    struct reading last = thread->reading;
    struct reading now = {thread->file, offset, offset, kernel_number(text, "rchar")};
    uint64_t moved = now.read_bytes - last.read_bytes;
    if (now.file == last.file && offset >= last.offset && offset - last.offset <= moved)
        now.run_start = last.run_start;
    else if (offset <= moved)
        now.run_start = 0;
    thread->reading = now;
    if (offset - now.run_start + size >= STREAM_AFTER)
        return ACT_READ_STREAM;
    return now.run_start ? ACT_READ_RANDOM : ACT_READ_SMALL;
}

static enum activity in_fault(struct lookout *lookout, struct thread *thread)
{
    struct file file = {0};
    struct thread *first = tree_find(lookout->tree, thread->pid);
    const struct mapping *mapping = first ? loaded_mapping(lookout->places, first) : NULL;
    thread->faults_on_code = mapping && mapping->is_code;
    if (mapping && mapping->path) {
        snprintf(file.path, sizeof file.path, "%s", mapping->path);
        file.size = mapping->size;
    }
    thread->placed = settle(lookout, thread, &file);
    return ACT_FAULT;
}

/* Of the two files of a copy, the remote one is taken to be the slow one. */
static enum activity in_copy(struct lookout *lookout, struct thread *thread, int from, int to)
{
    struct file source = {0};
    struct file target = {0};
    if (channel_of(thread->pid, thread->tid) <= CHANNEL_PIPE &&
        (find_descriptor(thread, from, &source) != SEEN_STORAGE ||
         find_descriptor(thread, to, &target) != SEEN_STORAGE))
        return ACT_OTHER;
    bool reads =
        find_descriptor(thread, from, &source) == SEEN_STORAGE && settle(lookout, thread, &source);
    if (reads && thread->place.remote)
        return ACT_READ_STREAM;
    if (find_descriptor(thread, to, &target) == SEEN_STORAGE && settle(lookout, thread, &target))
        return ACT_WRITE;
    return reads ? ACT_READ_STREAM : ACT_OTHER;
}

static bool has_moved_on(const struct thread *thread, const char *text)
{
    char again[CALL_TEXT];
    return read_call(thread, again) < 0 || strcmp(again, text) != 0;
}

static const struct mapping *mapping_of(const struct lookout *lookout, const struct thread *thread)
{
    static const struct mapping unknown;
    const struct thread *first = tree_find(lookout->tree, thread->pid);
    return first ? &first->mapping : &unknown;
}

/* A sleep that follows a refused lock closely is a wait for that lock. */
static enum activity in_other_call(struct lookout *lookout, struct thread *thread,
                                   const struct system_call *call)
{
    struct file file = {0};
    const struct meter_refusal *refusal =
        lookout->meter ? &lookout->meter->refusals[thread->tid % METER_REFUSALS] : NULL;
    if (refusal && refusal->tid == thread->tid && system_call_sleeps(call) &&
        lookout->meter->refused_locks >= LEAST_REFUSALS &&
        clock_now() < (double)refusal->time / 1e9 + retry_pause) {
        if (find_descriptor(thread, refusal->fd, &file) == SEEN_STORAGE)
            (void)settle(lookout, thread, &file);
        return ACT_LOCK;
    }
    return mapping_of(lookout, thread)->has_cache && system_call_awaits_helper(call)
               ? ACT_READ_STREAM
               : ACT_OTHER;
}

/* The descriptor is gone by now. Network file systems write their data out here. */
static enum activity in_close(const struct thread *thread)
{
    if (channel_of(thread->pid, thread->tid) == CHANNEL_IDLE)
        return ACT_OTHER;
    return thread->wrote_last ? ACT_WRITE : ACT_CLOSE;
}

static enum activity in_call(struct lookout *lookout, struct thread *thread,
                             const struct system_call *call, const char *text)
{
    struct call_meaning meaning = system_call_meaning(call);
    if (meaning.activity == ACT_OTHER)
        return in_other_call(lookout, thread, call);
    int fd = meaning.fd == NO_ARGUMENT ? AT_FDCWD : (int)call->arguments[meaning.fd];
    if (meaning.target != NO_ARGUMENT)
        return in_copy(lookout, thread, fd, (int)call->arguments[meaning.target]);
    if (meaning.activity == ACT_FAULT && fd < 0)
        return ACT_OTHER;
    if (meaning.activity == ACT_CLOSE)
        return in_close(thread);

    struct file file = {0};
    enum sight sight = meaning.path == NO_ARGUMENT
                           ? find_descriptor(thread, fd, &file)
                           : find_path(thread, fd, call->arguments[meaning.path], &file);
    bool is_read = meaning.activity == ACT_READ_SMALL;
    uint64_t offset = is_read && sight == SEEN_STORAGE ? offset_of(thread, call, &meaning) : 0;
    if (meaning.path != NO_ARGUMENT && has_moved_on(thread, text))
        sight = SEEN_NOTHING; /* the path's memory may hold anything by now */
    if (sight == SEEN_NOTHING)
        return thread->placed || meaning.activity == ACT_SYNC ? meaning.activity : ACT_OTHER;
    if (sight == SEEN_OTHER || !settle(lookout, thread, &file))
        return ACT_OTHER;
    uint64_t size = meaning.size == NO_ARGUMENT ? 0 : call->arguments[meaning.size];
    return is_read ? read_pattern(thread, offset, file.size ? min_u64(size, file.size) : size)
                   : meaning.activity;
}

/* The file of a recent slow call, or else the newest that is open on a remote mount. Returns its
 * descriptor, or -1. */
static int guess_place(struct lookout *lookout, struct thread *thread)
{
    struct file file = {0};
    struct meter *meter = lookout->meter;
    if (meter && meter->sample == SAMPLE_READY) {
        memcpy(file.path, meter->sample_path, METER_PATH - 1);
        (void)settle(lookout, thread, &file);
    }
    if (meter && meter->sample != SAMPLE_WRITING)
        meter->sample = SAMPLE_WANTED;
    for (int fd = LIKELY_DESCRIPTORS; !meter && fd >= 0; fd--) {
        const struct mount *mount = find_descriptor(thread, fd, &file) == SEEN_STORAGE
                                        ? places_mount(lookout->places, thread->pid, file.path)
                                        : NULL;
        if (mount && mount->kind == MOUNT_REMOTE && settle(lookout, thread, &file))
            return fd;
    }
    return -1;
}

static enum activity in_the_dark(struct lookout *lookout, struct thread *thread,
                                 const struct task_stat *stat)
{
    enum channel channel = channel_of(thread->pid, thread->tid);
    lookout->blind = true;
    if (channel == CHANNEL_IDLE || channel == CHANNEL_PIPE)
        return ACT_OTHER;
    bool faulted = stat->major_faults > thread->totals.major_faults;
    if ((channel == CHANNEL_PAGE || (channel == CHANNEL_UNKNOWN && stat->state == 'D')) && faulted)
        return in_fault(lookout, thread);
    int fd = guess_place(lookout, thread);
    if (channel == CHANNEL_PAGE && fd >= 0) {
        struct system_call call = {SYS_read, {(uint64_t)fd}};
        struct call_meaning meaning = system_call_meaning(&call);
        return read_pattern(thread, offset_of(thread, &call, &meaning), 0);
    }
    if (channel == CHANNEL_UNKNOWN)
        return ACT_HIDDEN;
    return channel == CHANNEL_LOCK ? ACT_LOCK : channel == CHANNEL_PAGE ? ACT_READ_SMALL : ACT_OPEN;
}

static enum activity identify(struct lookout *lookout, struct thread *thread)
{
    char text[CALL_TEXT];
    struct system_call call;
    struct task_stat stat;
    ssize_t length = read_call(thread, text);
    if (strcmp(text, "running") == 0)
        return ACT_COMPUTE;
    bool seen = length > 0 && system_call_parse(text, &call);
    enum activity activity =
        seen && call.number >= 0 ? in_call(lookout, thread, &call, text) : ACT_HIDDEN;
    if (activity == ACT_OTHER)
        return activity;

    /* One that is stopped still shows the call that it was in. */
    thread->is_gone = kernel_task_stat(thread->pid, thread->tid, &stat) < 0;
    if (thread->is_gone)
        return ACT_OTHER;
    if (stat.state == 'Z')
        tree_bury(lookout->tree, thread);
    if (!strchr("RSDI", stat.state))
        return ACT_OTHER;
    if (stat.exiting) /* its files are being closed */
        return stat.state == 'R' ? ACT_COMPUTE : thread->placed ? ACT_CLOSE : ACT_OTHER;
    if (activity != ACT_HIDDEN)
        return activity;
    if (stat.state == 'R' && !seen)
        return ACT_COMPUTE;
    if (seen)
        return in_fault(lookout, thread);
    return in_the_dark(lookout, thread, &stat);
}

void wait_identify(struct lookout *lookout, struct thread *thread)
{
    const struct mapping *mapping = mapping_of(lookout, thread);
    thread->activity = identify(lookout, thread);
    thread->is_unreachable = mapping->is_read && !mapping->has_cache &&
                             !(lookout->meter ? mapping->has_meter : mapping->has_loader);
    if (thread->activity < ACT_CALLS && thread->activity != ACT_CLOSE)
        thread->wrote_last = part_of(thread->activity) == PART_WRITES;
}
