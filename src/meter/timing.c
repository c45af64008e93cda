#include "meter/timing.h"

#include "meter/descriptors.h"
#include "meter/files.h"
#include "preload/hand_over.h"
#include "shm/libraries.h"
#include "sys/segment.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum { BYTES_PER_MICROSECOND = 1000 }; /* that even a slow copy from memory moves */

struct meter *meter;
static unsigned shard; /* set by the constructor */

/* Whether this thread has slept since it was last asked. A call that is slow only because it
 * computed, or lost its CPU, was no wait for storage. */
static bool has_slept(void)
{
    static _Thread_local long sleeps;
    struct rusage usage = {0};
    (void)SYS(SYS_getrusage, RUSAGE_THREAD, &usage);
    /* Some sandboxes count nothing, and there every slow call counts as a wait. */
    bool slept = usage.ru_nvcsw != sleeps || !(usage.ru_nvcsw | usage.ru_minflt);
    sleeps = usage.ru_nvcsw;
    return slept;
}

/* glibc passes the arguments of main to a constructor too. Where libhither.so is loaded as well,
 * that hands a launcher over, since it must first take it out of its run. */
__attribute__((constructor)) static void start(int argument_count, char **arguments)
{
    int saved = errno;
    (void)argument_count;
    wrappers_start();
    const char *preloaded = variable_value("LD_PRELOAD=");
    if (!preloaded || !strstr(preloaded, RUN_LIBRARY))
        hand_over_launcher(launcher_of_self(arguments), arguments);
    const char *address = variable_value(METER_VARIABLE "=");
    if (address) {
        int segment = (int)take_hex(&address);
        meter = segment_attach(segment, METER_MAGIC, take_hex(&address), sizeof *meter);
        shard = (unsigned)SYS(SYS_getpid) % METER_SHARDS;
        (void)has_slept();
    }
    if (meter)
        (void)file_hold(0); /* an exec has closed what the thread held */
    errno = saved;
}

usec_t timing_begin(void)
{
    return meter ? time_now() : 0;
}

/* Counts the call, and returns its length if it was slow, or else 0. */
static usec_t count(enum activity kind, usec_t began, uint64_t bytes)
{
    usec_t time = timing_begin() - began;
    ADD(meter->shards[shard].count[kind], 1);
    return time >= SLOW_CALL + bytes / BYTES_PER_MICROSECOND && has_slept() ? time : 0;
}

static void add_wait(enum activity kind, usec_t time, uint64_t bytes, bool futile)
{
    struct meter_waits *waits = &meter->waits[kind];
    ADD(waits->count, 1);
    ADD(waits->bytes, bytes);
    ADD(waits->microseconds, time);
    ADD(waits->futile, futile ? time : 0);
    ADD(waits->buckets[latency_bucket(time)], 1);
}

/* If the sampler wants the path of a slow call, gives it this one. */
static void offer_path(int fd, const char *path)
{
    __typeof__((void)0, meter->sample) wanted = SAMPLE_WANTED;
    if (!meter || GET(meter->sample) != SAMPLE_WANTED ||
        !atomic_compare_exchange_strong(&meter->sample, &wanted, SAMPLE_WRITING))
        return;
    char *out = meter->sample_path;
    long length = 0;
    if (!path || *path != '/') {
        length = fd == AT_FDCWD
                     ? SYS(SYS_getcwd, out, METER_PATH) - 1
                     : SYS(SYS_readlinkat, AT_FDCWD, fd_link(fd).text, out, METER_PATH - 1);
        length = length < 0 ? 0 : length;
    }
    if (path && length && length < METER_PATH - 1)
        out[length++] = '/';
    size_t more = path ? strnlen(path, (size_t)(METER_PATH - 1 - length)) : 0;
    memcpy(out + length, path ? path : "", more);
    out[(size_t)length + more] = '\0';
    meter->sample = SAMPLE_READY;
}

/* The path of a call that failed may not even be readable. */
static void add_path_wait(enum activity kind, usec_t time, int dirfd, const char *path, int status,
                          bool is_dir)
{
    add_wait(kind, time, 0, status < 0 || is_dir);
    if (status < 0 && errno == ENOENT)
        ADD(meter->waits[kind].missing, 1);
    if (path && status >= 0 && !is_dir)
        offer_path(dirfd, path);
}

void timed_path(enum activity kind, usec_t began, int dirfd, const char *path, int status,
                const struct stat *st)
{
    usec_t time = began ? count(kind, began, 0) : 0;
    if (!time)
        return;
    bool has_attrs = st && status >= 0;
    add_path_wait(kind, time, dirfd, path, status, has_attrs && S_ISDIR(st->st_mode));
    if (has_attrs)
        file_add_wait(file_find((struct inode_id){st->st_dev, st->st_ino}), kind, time);
}

void timed_open(enum activity kind, usec_t began, int dirfd, const char *path, int flags, int fd)
{
    if (!began)
        return;
    usec_t time = count(kind, began, 0);
    bool is_dir = kind == ACT_LIST || flags & O_DIRECTORY;
    if (time)
        add_path_wait(kind, time, dirfd, path, fd, is_dir);
    if (fd < 0)
        return;
    /* A directory that is only opened may never be listed. */
    bool is_used = kind == ACT_LIST || !(flags & (O_DIRECTORY | O_PATH));
    uint32_t file = is_used ? file_opened(fd, path, time > 0) : 0;
    if (kind == ACT_CHANGE)
        file_set_flags(file, FILE_IS_WRITTEN | FILE_IS_MADE);
    file_add_wait(file, kind, time);
    descriptor_opened(fd, path, file);
}

/* Counts a call that moved `bytes`, and returns its length if it was a wait for storage. */
static usec_t count_transfer(enum activity kind, usec_t began, int fd, uint64_t bytes)
{
    usec_t time = count(kind, began, bytes);
    if (!time && !bytes)
        return 0;
    bool is_storage = descriptor_is_on_storage(fd, time > 0);
    if (bytes)
        ADD((is_storage ? meter->shards[shard].bytes : meter->shards[shard].channel_bytes)[kind],
            bytes);
    return is_storage ? time : 0;
}

usec_t timed_fd(enum activity kind, usec_t began, int fd, ssize_t bytes)
{
    if (!began || fd < 0)
        return 0;
    uint64_t moved = bytes > 0 ? (uint64_t)bytes : 0;
    usec_t time = count_transfer(kind, began, fd, moved);
    if (kind == ACT_WRITE)
        file_set_flags(descriptor_file(fd), FILE_IS_WRITTEN);
    if (!time)
        return 0;
    add_wait(kind, time, moved, false);
    file_add_wait(descriptor_file(fd), kind, time);
    offer_path(fd, NULL);
    return time;
}

void timed_read(usec_t began, int fd, off_t offset, ssize_t bytes)
{
    if (!began || fd < 0)
        return;
    uint64_t moved = bytes > 0 ? (uint64_t)bytes : 0;
    usec_t time = count_transfer(ACT_READ_SMALL, began, fd, moved);
    descriptor_read(fd, moved);
    if (!time)
        return;
    enum activity kind = descriptor_read_pattern(fd, offset, moved);
    add_wait(kind, time, moved, false);
    file_add_wait(descriptor_file(fd), kind, time);
    offer_path(fd, NULL);
}

void timed_close(usec_t began, int fd)
{
    if (!began)
        return;
    usec_t time = count(ACT_CLOSE, began, 0);
    if (time) {
        add_wait(ACT_CLOSE, time, 0, false);
        file_add_wait(fd < 0 ? 0 : descriptor_file(fd), ACT_CLOSE, time);
    }
    descriptor_forget(fd);
}

void timing_refused(int fd)
{
    int tid = (int)SYS(SYS_gettid);
    struct meter_refusal *refusal = &meter->refusals[tid % METER_REFUSALS];
    PUT(refusal->tid, tid);
    PUT(refusal->fd, fd);
    PUT(refusal->time, time_now());
    ADD(meter->refused_locks, 1);
}
