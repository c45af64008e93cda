#include "why/sample_activity.h"

#include "node/kernel.h"
#include "sys/attrs.h"
#include "sys/numbers.h"
#include "sys/raw.h"
#include "why/sample_software.h"
#include "why/sample_syscalls.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

enum { CALL_TEXT = 256, PAGE = 4096, LIKELY_DESCRIPTORS = 32 };

/* A sleep this soon after a refused lock is a wait for that lock. SQLite, for one, sleeps for at
 * most a tenth of a second between tries. */
static const usec_t retry_pause = SECOND / 4;

struct waited_file {
    char path[PATH_MAX];
    bool is_dir;
    uint64_t size; /* 0 if not known */
};

/* What a descriptor or a path turned out to be. */
enum file_kind { KIND_STORAGE, KIND_OTHER, KIND_UNKNOWN };

static ssize_t read_call(const struct thread *thread, char text[static CALL_TEXT])
{
    return kernel_read(text, CALL_TEXT, "/proc/%d/task/%d/syscall", thread->pid, thread->tid);
}

static enum file_kind find_descriptor(const struct thread *thread, int fd, struct waited_file *file)
{
    char link[64];
    struct kernel_statx stx = {0};
    snprintf(link, sizeof link, "/proc/%d/task/%d/fd/%d", thread->pid, thread->tid, fd);
    if (kernel_link(file->path, sizeof file->path, "%s", link) < 0)
        return KIND_UNKNOWN;
    if (*file->path != '/')
        return KIND_OTHER;
    /* stat might ask the server, so only cached attributes are taken. */
    if (SYS(NR_STATX, AT_FDCWD, link, STATX_CACHED, STATX_BASIC_FIELDS, &stx) < 0)
        return wchan_of(thread->pid, thread->tid) == WCHAN_PIPE ? KIND_OTHER : KIND_STORAGE;
    file->is_dir = S_ISDIR(stx.mode);
    file->size = stx.size;
    return S_ISREG(stx.mode) || S_ISDIR(stx.mode) ? KIND_STORAGE : KIND_OTHER;
}

/* Copies a string out of the thread's memory. Returns 0 or -EFAULT. It asks for two pieces, because
 * the next page may not be mapped, and a piece is read whole or not at all. */
static int read_text(const struct thread *thread, uint64_t address, char text[static PATH_MAX])
{
    size_t first = PAGE - address % PAGE;
    struct iovec here = {text, PATH_MAX};
    struct iovec there[] = {{(void *)address, first},
                            {(void *)(address + first), PATH_MAX - first}};
    ssize_t got = process_vm_readv(thread->tid, &here, 1, there, 2, 0);
    return got > 0 && memchr(text, '\0', (size_t)got) ? 0 : -EFAULT;
}

static enum file_kind find_path(const struct thread *thread, int dirfd, uint64_t address,
                                struct waited_file *file)
{
    char name[PATH_MAX] = "";
    if (address && read_text(thread, address, name) < 0)
        return KIND_UNKNOWN;
    if (!*name)
        return find_descriptor(thread, dirfd, file);
    if (wchan_of(thread->pid, thread->tid) == WCHAN_PIPE)
        return KIND_OTHER;
    ssize_t length = 0;
    if (*name != '/' && dirfd == AT_FDCWD)
        length = kernel_link(file->path, PATH_MAX, "/proc/%d/cwd", thread->tid);
    else if (*name != '/')
        length = kernel_link(file->path, PATH_MAX, "/proc/%d/fd/%d", thread->tid, dirfd);
    if (length < 0)
        return KIND_UNKNOWN;
    snprintf(file->path + length, PATH_MAX - (size_t)length, "%s%s", length ? "/" : "", name);
    return KIND_STORAGE;
}

/* Whether the file is on storage. If so, it becomes the location of the thread. */
static bool set_location(struct activity_context *context, struct thread *thread,
                         const struct waited_file *file)
{
    if (!locate_path(&context->tables, thread->pid, file->path, file->is_dir, &thread->location))
        return false;
    uint64_t hash = hash_text(file->path, strlen(file->path));
    if (thread->location.remote && file->size && !file->is_dir && hash != thread->file)
        working_set_add(&context->files, file->path, hash, file->size);
    thread->is_skipped = scope_rules_skip(&context->rules, file->path);
    thread->file = file->size ? hash : 0;
    thread->has_location = true;
    return true;
}

static uint64_t offset_of(const struct thread *thread, const struct system_call *call,
                          const struct call_info *info)
{
    char text[64];
    if (info->offset != NO_ARGUMENT && (int64_t)call->arguments[info->offset] >= 0)
        return call->arguments[info->offset];
    (void)kernel_read(text, sizeof text, "/proc/%d/fdinfo/%d", thread->tid,
                      (int)call->arguments[info->fd]);
    return kernel_number(text, "pos");
}

/* Classifies a read. A thread has read in a row if the bytes that it has read since the last sample
 * account for the distance from where it was then, or from the start of a new file. */
static enum activity read_pattern(struct thread *thread, uint64_t offset, uint64_t size)
{
    char text[64];
    (void)kernel_read(text, sizeof text, "/proc/%d/task/%d/io", thread->pid, thread->tid);
    struct read_position last = thread->reading;
    struct read_position now = {thread->file, offset, offset, kernel_number(text, "rchar")};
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

static enum activity in_fault(struct activity_context *context, struct thread *thread)
{
    struct waited_file file = {0};
    struct thread *first = threads_find(context->set, thread->pid);
    const struct mapping *mapping = first ? software_mapping(&context->tables, first) : NULL;
    thread->faults_on_code = mapping && mapping->is_code;
    if (mapping && mapping->path) {
        snprintf(file.path, sizeof file.path, "%s", mapping->path);
        file.size = mapping->size;
    }
    thread->has_location = set_location(context, thread, &file);
    return ACT_FAULT;
}

/* Of the two files of a copy, the remote one is taken to be the slow one. */
static enum activity in_copy(struct activity_context *context, struct thread *thread, int from,
                             int to)
{
    struct waited_file source = {0};
    struct waited_file target = {0};
    if (wchan_of(thread->pid, thread->tid) <= WCHAN_PIPE &&
        (find_descriptor(thread, from, &source) != KIND_STORAGE ||
         find_descriptor(thread, to, &target) != KIND_STORAGE))
        return ACT_OTHER;
    bool reads = find_descriptor(thread, from, &source) == KIND_STORAGE &&
                 set_location(context, thread, &source);
    if (reads && thread->location.remote)
        return ACT_READ_STREAM;
    if (find_descriptor(thread, to, &target) == KIND_STORAGE &&
        set_location(context, thread, &target))
        return ACT_WRITE;
    return reads ? ACT_READ_STREAM : ACT_OTHER;
}

/* Whether the thread has left the call that `text` shows. */
static bool has_moved_on(const struct thread *thread, const char *text)
{
    char again[CALL_TEXT];
    return read_call(thread, again) < 0 || strcmp(again, text) != 0;
}

static const struct mapping *mapping_of(const struct activity_context *context,
                                        const struct thread *thread)
{
    static const struct mapping unknown;
    const struct thread *first = threads_find(context->set, thread->pid);
    return first ? &first->mapping : &unknown;
}

/* When the wait runs out, by time_now; 0 if it has no such end. */
static usec_t timeout_of(const struct thread *thread, const struct system_call *call)
{
    clockid_t clock;
    struct timespec until;
    struct iovec there = {(void *)system_call_deadline(call, &clock), sizeof until};
    if (!there.iov_base || process_vm_readv(thread->tid, &(struct iovec){&until, sizeof until}, 1,
                                            &there, 1, 0) != sizeof until)
        return 0;
    return (usec_t)until.tv_sec * SECOND + (usec_t)until.tv_nsec / 1000 + time_now() -
           clock_read(clock);
}

/* A call that is not on a file can still be a wait for storage: a sleep between tries at a lock, or
 * a wait for the helper of `hither run`. */
static enum activity in_other_call(struct activity_context *context, struct thread *thread,
                                   const struct system_call *call)
{
    struct waited_file file = {0};
    thread->idleness = system_call_idleness(call);
    thread->timeout_at = timeout_of(thread, call);
    const struct meter_refusal *refusal =
        context->meter ? &context->meter->refusals[thread->tid % METER_REFUSALS] : NULL;
    if (refusal && refusal->tid == thread->tid && system_call_sleeps(call) &&
        context->meter->refused_locks >= LEAST_REFUSALS &&
        time_now() < refusal->time + retry_pause) {
        if (find_descriptor(thread, refusal->fd, &file) == KIND_STORAGE)
            (void)set_location(context, thread, &file);
        return ACT_LOCK;
    }
    return mapping_of(context, thread)->has_cache && system_call_awaits_helper(call)
               ? ACT_READ_STREAM
               : ACT_OTHER;
}

/* The descriptor is gone by now, so the last location stands. A close after writes counts as a
 * write, since network file systems send their data out then. */
static enum activity in_close(const struct thread *thread)
{
    if (wchan_of(thread->pid, thread->tid) == WCHAN_IDLE)
        return ACT_OTHER;
    return thread->wrote_last ? ACT_WRITE : ACT_CLOSE;
}

static enum activity in_call(struct activity_context *context, struct thread *thread,
                             const struct system_call *call, const char *text)
{
    struct call_info info = system_call_info(call);
    if (info.activity == ACT_OTHER)
        return in_other_call(context, thread, call);
    int fd = info.fd == NO_ARGUMENT ? AT_FDCWD : (int)call->arguments[info.fd];
    if (info.target != NO_ARGUMENT)
        return in_copy(context, thread, fd, (int)call->arguments[info.target]);
    if (info.activity == ACT_FAULT && fd < 0)
        return ACT_OTHER;
    if (info.activity == ACT_CLOSE)
        return in_close(thread);

    struct waited_file file = {0};
    enum file_kind kind = info.path == NO_ARGUMENT
                              ? find_descriptor(thread, fd, &file)
                              : find_path(thread, fd, call->arguments[info.path], &file);
    bool is_read = info.activity == ACT_READ_SMALL;
    bool has_offset = kind == KIND_STORAGE && (is_read || info.activity == ACT_LIST);
    uint64_t offset = has_offset ? offset_of(thread, call, &info) : 0;
    if (info.path != NO_ARGUMENT && has_moved_on(thread, text))
        kind = KIND_UNKNOWN; /* the path's memory may hold anything by now */
    if (kind == KIND_UNKNOWN)
        return thread->has_location || info.activity == ACT_SYNC ? info.activity : ACT_OTHER;
    if (kind == KIND_OTHER || !set_location(context, thread, &file))
        return ACT_OTHER;
    thread->starts_listing = info.activity == ACT_LIST && !offset;
    if (part_of(info.activity) == PART_OPENS)
        thread->search_dir = search_note(&context->searches, thread, file.path, call->address);
    uint64_t size = info.size == NO_ARGUMENT ? 0 : call->arguments[info.size];
    return is_read ? read_pattern(thread, offset, file.size ? min_u64(size, file.size) : size)
                   : info.activity;
}

/* Guesses the location from the meter's sample of a slow call or, with no meter, from the highest
 * descriptor that is open on a remote mount. Returns that descriptor, or -1. */
static int guess_location(struct activity_context *context, struct thread *thread)
{
    struct waited_file file = {0};
    struct meter *meter = context->meter;
    if (meter && meter->sample == SAMPLE_READY) {
        memcpy(file.path, meter->sample_path, METER_PATH - 1);
        (void)set_location(context, thread, &file);
    }
    if (meter && meter->sample != SAMPLE_WRITING)
        meter->sample = SAMPLE_WANTED;
    for (int fd = LIKELY_DESCRIPTORS; !meter && fd >= 0; fd--) {
        const struct mount *mount = find_descriptor(thread, fd, &file) == KIND_STORAGE
                                        ? locate_mount(&context->tables, thread->pid, file.path)
                                        : NULL;
        if (mount && mount->kind == MOUNT_REMOTE && set_location(context, thread, &file))
            return fd;
    }
    return -1;
}

static enum activity in_hidden_call(struct activity_context *context, struct thread *thread,
                                    const struct task_stat *stat)
{
    enum wchan wchan = wchan_of(thread->pid, thread->tid);
    context->blind = true;
    if (wchan == WCHAN_IDLE || wchan == WCHAN_PIPE)
        return ACT_OTHER;
    bool faulted = stat->major_faults > thread->totals.major_faults;
    if ((wchan == WCHAN_PAGE || (wchan == WCHAN_UNKNOWN && stat->state == 'D')) && faulted)
        return in_fault(context, thread);
    int fd = guess_location(context, thread);
    if (wchan == WCHAN_PAGE && fd >= 0) {
        struct system_call call = {SYS_read, .arguments = {(uint64_t)fd}};
        struct call_info info = system_call_info(&call);
        return read_pattern(thread, offset_of(thread, &call, &info), 0);
    }
    if (wchan == WCHAN_UNKNOWN)
        return ACT_HIDDEN;
    return wchan == WCHAN_LOCK ? ACT_LOCK : wchan == WCHAN_PAGE ? ACT_READ_SMALL : ACT_OPEN;
}

static enum activity identify(struct activity_context *context, struct thread *thread)
{
    char text[CALL_TEXT];
    struct system_call call;
    struct task_stat stat;
    ssize_t length = read_call(thread, text);
    if (strcmp(text, "running") == 0)
        return ACT_COMPUTE;
    bool seen = length > 0 && system_call_parse(text, &call) == 0;
    enum activity activity =
        seen && call.number >= 0 ? in_call(context, thread, &call, text) : ACT_HIDDEN;
    if (activity == ACT_OTHER)
        return activity;

    /* A stopped thread still shows the call that it was in, so its state is checked too. */
    thread->is_gone = kernel_task_stat(thread->pid, thread->tid, &stat) < 0;
    if (thread->is_gone)
        return ACT_OTHER;
    thread->parent = stat.parent;
    if (stat.state == 'Z')
        threads_reap(context->set, thread);
    if (!strchr("RSDI", stat.state))
        return ACT_OTHER;
    if (stat.exiting) /* its files are being closed */
        return stat.state == 'R' ? ACT_COMPUTE : thread->has_location ? ACT_CLOSE : ACT_OTHER;
    if (activity != ACT_HIDDEN)
        return activity;
    if (stat.state == 'R' && !seen)
        return ACT_COMPUTE;
    if (seen)
        return in_fault(context, thread);
    return in_hidden_call(context, thread, &stat);
}

/* A wait with a timeout is taken for a sleep if the thread's last one ran out. */
static void follow_timeouts(struct thread *thread, usec_t earlier)
{
    bool is_same_wait = thread->timeout_at - earlier + MILLISECOND < 2 * MILLISECOND;
    if (earlier && !is_same_wait)
        thread->has_timed_out = time_now() >= earlier;
    if (thread->timeout_at && thread->has_timed_out)
        thread->idleness = IDLE_ALONE;
}

void activity_identify(struct activity_context *context, struct thread *thread)
{
    const struct mapping *mapping = mapping_of(context, thread);
    usec_t earlier_timeout = thread->timeout_at;
    thread->timeout_at = 0;
    thread->idleness = IDLE_FOR_OTHERS;
    thread->starts_listing = false;
    thread->search_dir = 0;
    thread->activity = identify(context, thread);
    follow_timeouts(thread, earlier_timeout);
    thread->is_unreachable = mapping->is_read && !mapping->has_cache &&
                             !(context->meter ? mapping->has_meter : mapping->has_loader);
    if (thread->activity < ACT_CALLS && thread->activity != ACT_CLOSE)
        thread->wrote_last = part_of(thread->activity) == PART_WRITES;
}
