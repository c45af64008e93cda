#include "meter/timing.h"

#include "sys/attrs.h"
#include "sys/segment.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

enum {
    TRACKED = 1024,               /* descriptors; higher ones share */
    STDIO_SLACK = 16384,          /* by which a stream's descriptor may be ahead of its reader */
    BYTES_PER_MICROSECOND = 1000, /* that even a slow copy from memory moves */
};

#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)
#define GET(cell) atomic_load_explicit(&(cell), memory_order_relaxed)
#define PUT(cell, value) atomic_store_explicit(&(cell), value, memory_order_relaxed)

/* The constructor sets these two. The counters in `meter` are added to with relaxed order. */
static struct meter *meter;
static unsigned shard;

/* Only slow reads ask for their offset. Whether the reader has jumped since the last one shows in
 * whether the fast reads in between add up to the distance. Any thread that reads writes an entry,
 * with relaxed order: a race can only count a read under the wrong pattern. */
static struct reader {
    _Atomic uint64_t since, last_end, run_start;
} readers[TRACKED];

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

__attribute__((constructor)) static void start(void)
{
    int saved = errno;
    wrappers_start();
    const char *address = variable_value(METER_VARIABLE "=");
    if (address) {
        int segment = (int)take_hex(&address);
        meter = segment_attach(segment, METER_MAGIC, take_hex(&address), sizeof *meter);
        shard = (unsigned)SYS(SYS_getpid) % METER_SHARDS;
        (void)has_slept();
    }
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
    if (bytes)
        ADD(meter->shards[shard].bytes[kind], bytes);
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

void timed_path(enum activity kind, usec_t began, int dirfd, const char *path, bool futile)
{
    usec_t time = began ? count(kind, began, 0) : 0;
    if (!time)
        return;
    add_wait(kind, time, 0, futile);
    if (path && !futile) /* a path that failed may not even be readable */
        offer_path(dirfd, path);
}

static bool is_storage(int fd, struct attrs *attrs)
{
    return attrs_of_fd(fd, attrs) == 0 && (S_ISREG(attrs->mode) || S_ISDIR(attrs->mode));
}

void timed_fd(enum activity kind, usec_t began, int fd, ssize_t bytes)
{
    struct attrs attrs;
    uint64_t moved = bytes > 0 ? (uint64_t)bytes : 0;
    usec_t time = began ? count(kind, began, moved) : 0;
    if (!time || !is_storage(fd, &attrs))
        return;
    add_wait(kind, time, moved, S_ISDIR(attrs.mode));
    offer_path(fd, NULL);
}

static enum activity pattern_of(struct reader *reader, uint64_t end, uint64_t bytes)
{
    uint64_t expected = GET(reader->last_end) + GET(reader->since);
    if (end + STDIO_SLACK < expected || end > expected + STDIO_SLACK)
        PUT(reader->run_start, end - bytes);
    PUT(reader->last_end, end);
    PUT(reader->since, 0);
    uint64_t start = GET(reader->run_start);
    return end >= start + STREAM_AFTER ? ACT_READ_STREAM : start ? ACT_READ_RANDOM : ACT_READ_SMALL;
}

void timed_read(usec_t began, int fd, off_t offset, ssize_t bytes)
{
    if (!began || fd < 0)
        return;
    struct attrs attrs;
    struct reader *reader = &readers[fd % TRACKED];
    uint64_t moved = bytes > 0 ? (uint64_t)bytes : 0;
    usec_t time = count(ACT_READ_SMALL, began, moved);
    PUT(reader->since, GET(reader->since) + moved);
    if (!time || !is_storage(fd, &attrs))
        return;
    long end = offset < 0 ? SYS(SYS_lseek, fd, 0, SEEK_CUR) : offset + (long)moved;
    add_wait(end < (long)moved ? ACT_READ_RANDOM : pattern_of(reader, (uint64_t)end, moved), time,
             moved, false);
    offer_path(fd, NULL);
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

void timing_forget(int fd)
{
    if (fd < 0)
        return;
    PUT(readers[fd % TRACKED].since, 0);
    PUT(readers[fd % TRACKED].last_end, 0);
    PUT(readers[fd % TRACKED].run_start, 0);
}
