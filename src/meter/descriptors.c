#include "meter/descriptors.h"

#include "meter/files.h"
#include "meter/timing.h"

#include <string.h>
#include <sys/socket.h>

enum {
    TRACKED = 1024,           /* descriptors; higher ones share */
    STDIO_SLACK = 16384,      /* by which a stream's descriptor may be ahead of its reader */
    MOST_UNFLUSHED = 1 << 18, /* bytes that are read before the shared table hears of them */
};

enum descriptor_kind {
    KIND_UNKNOWN,
    KIND_OPENED,  /* by a path, so it is probably on a file */
    KIND_STORAGE, /* on a file or a directory, for certain */
    KIND_CHANNEL, /* on a pipe, a socket or a device */
    KIND_OUTSIDE, /* on a channel from outside the job */
};

/* Any thread writes an entry, with relaxed order: a race can only count a call in the wrong place.
 *
 * Only slow reads ask for their offset. Whether the reader has jumped since the last one shows in
 * whether the fast reads in between add up to the distance. */
static struct descriptor {
    _Atomic uint64_t since, last_end, run_start;
    _Atomic uint64_t unflushed;
    _Atomic uint32_t file, holding;
    _Atomic enum descriptor_kind kind;
} descriptors[TRACKED];

static atomic_bool has_input;

static struct descriptor *descriptor_of(int fd)
{
    return &descriptors[fd % TRACKED];
}

static void flush_reads(struct descriptor *descriptor)
{
    file_add_read(GET(descriptor->file), GET(descriptor->unflushed));
    PUT(descriptor->unflushed, 0);
}

void descriptor_forget(int fd)
{
    if (fd < 0 || !meter)
        return;
    struct descriptor *descriptor = descriptor_of(fd);
    flush_reads(descriptor);
    file_release(GET(descriptor->holding), GET(descriptor->file));
    PUT(descriptor->since, 0);
    PUT(descriptor->last_end, 0);
    PUT(descriptor->run_start, 0);
    PUT(descriptor->file, 0);
    PUT(descriptor->holding, 0);
    PUT(descriptor->kind, KIND_UNKNOWN);
}

void descriptor_opened(int fd, const char *path, uint32_t file)
{
    struct descriptor *descriptor = descriptor_of(fd);
    descriptor_forget(fd);
    PUT(descriptor->file, file);
    if (file)
        PUT(descriptor->kind, KIND_STORAGE);
    else if (path && strncmp(path, "/dev/", strlen("/dev/")) != 0)
        PUT(descriptor->kind, KIND_OPENED);
    if (file_is_read_again(file))
        PUT(descriptor->holding, file_hold(file));
    if (GET(has_input)) {
        PUT(has_input, false);
        ADD(meter->opens_after_input, 1);
    }
}

void descriptor_duplicated(int from, int to)
{
    if (!meter || from < 0 || to < 0 || descriptor_of(from) == descriptor_of(to))
        return;
    descriptor_forget(to);
    PUT(descriptor_of(to)->file, GET(descriptor_of(from)->file));
    PUT(descriptor_of(to)->kind, GET(descriptor_of(from)->kind));
}

static bool leads_outside(int fd, const struct attrs *attrs)
{
    int domain = AF_UNIX;
    socklen_t size = sizeof domain;
    if (S_ISSOCK(attrs->mode))
        (void)SYS(SYS_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &domain, &size);
    return domain == AF_INET || domain == AF_INET6 || attrs->id.ino == meter->outside_input;
}

static enum descriptor_kind kind_of(int fd, bool was_slow)
{
    struct descriptor *descriptor = descriptor_of(fd);
    enum descriptor_kind kind = GET(descriptor->kind);
    struct attrs attrs;
    if ((kind != KIND_UNKNOWN && !was_slow) || attrs_of_fd(fd, &attrs) < 0)
        return kind;
    if (!S_ISREG(attrs.mode) && !S_ISDIR(attrs.mode))
        kind = leads_outside(fd, &attrs) ? KIND_OUTSIDE : KIND_CHANNEL;
    else if (!was_slow)
        kind = KIND_OPENED;
    else if (kind != KIND_STORAGE) {
        kind = KIND_STORAGE;
        PUT(descriptor->file, file_add(fd, &attrs));
    }
    PUT(descriptor->kind, kind);
    return kind;
}

bool descriptor_is_on_storage(int fd, bool was_slow)
{
    return kind_of(fd, was_slow) <= KIND_STORAGE;
}

uint32_t descriptor_file(int fd)
{
    return GET(descriptor_of(fd)->file);
}

void descriptor_read(int fd, uint64_t bytes)
{
    struct descriptor *descriptor = descriptor_of(fd);
    PUT(descriptor->since, GET(descriptor->since) + bytes);
    PUT(descriptor->unflushed, GET(descriptor->unflushed) + bytes);
    if (GET(descriptor->kind) == KIND_OUTSIDE)
        note_input();
    else if (GET(descriptor->unflushed) >= MOST_UNFLUSHED && GET(descriptor->file))
        flush_reads(descriptor);
}

enum activity descriptor_read_pattern(int fd, off_t offset, uint64_t bytes)
{
    struct descriptor *descriptor = descriptor_of(fd);
    long position = offset < 0 ? SYS(SYS_lseek, fd, 0, SEEK_CUR) : offset + (long)bytes;
    flush_reads(descriptor);
    if (position < (long)bytes)
        return ACT_READ_RANDOM;
    uint64_t end = (uint64_t)position;
    uint64_t expected = GET(descriptor->last_end) + GET(descriptor->since);
    if (end + STDIO_SLACK < expected || end > expected + STDIO_SLACK)
        PUT(descriptor->run_start, end - bytes);
    PUT(descriptor->last_end, end);
    PUT(descriptor->since, 0);
    uint64_t start = GET(descriptor->run_start);
    return end >= start + STREAM_AFTER ? ACT_READ_STREAM : start ? ACT_READ_RANDOM : ACT_READ_SMALL;
}

void descriptor_receives(int fd)
{
    if (meter && fd >= 0 && kind_of(fd, false) == KIND_OUTSIDE)
        note_input();
}

void note_input(void)
{
    PUT(has_input, true);
}
