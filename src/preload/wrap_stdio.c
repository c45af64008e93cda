/* stdio, which opens, reads and closes inside libc, out of the other wrappers' sight. */
#include "client/channels.h"
#include "client/copies.h"
#include "client/deferred.h"
#include "client/observations.h"
#include "client/open.h"
#include "client/pending_fds.h"
#include "client/read.h"
#include "client/reopen.h"
#include "client/revert.h"
#include "client/scouting.h"
#include "client/writers.h"
#include "preload/wrap.h"
#include "shm/runs.h"
#include "sys/cleanup.h"

#include <stdio_ext.h>
#include <string.h>
#include <unistd.h>

enum { DIRECT_READ_MIN = 4 * KIB }; /* see may_read_past */

DECLARE(FILE *, fopen, const char *, const char *);
DECLARE(FILE *, fdopen, int, const char *);
DECLARE(int, fclose, FILE *);

/* The flags that glibc opens with. */
static int flags_of(const char *mode)
{
    int flags =
        mode[0] == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | (mode[0] == 'w' ? O_TRUNC : O_APPEND);
    for (; *mode && *mode != ','; mode++) {
        if (*mode == '+')
            flags = (flags & ~O_ACCMODE) | O_RDWR;
        else if (*mode == 'e')
            flags |= O_CLOEXEC;
        else if (*mode == 'x' || *mode == 'm') /* no copy: "x" must fail, and "m" maps unseen */
            flags |= O_EXCL;
    }
    return flags;
}

static bool maps(const char *mode)
{
    return memchr(mode, 'm', strcspn(mode, ","));
}

/* Takes in the result of a real fopen or freopen, and returns it. */
static FILE *opened(struct opening *opening, FILE *stream, const char *mode)
{
    opening_end(opening, stream ? stream->_fileno : -errno);
    if (stream)
        opening_attach_stream(stream->_fileno, stream, maps(mode));
    return stream;
}

static FILE *fopen_copy(struct opening *opening, struct file *file, const char *mode)
{
    char path[SHORT_PATH_MAX];
    int saved = errno;
    copy_path(file, path);
    FILE *stream = NEXT(fopen)(path, mode);
    bool taken = opening_take_copy(opening, file, stream ? stream->_fileno : -errno) == 0;
    if (stream && !taken)
        (void)NEXT(fclose)(stream);
    errno = saved;
    return taken ? stream : NULL;
}

/* Gives a new stream a buffer of one page. Left to itself, stdio would ask the storage for the
 * file's block size, and may then read a block of megabytes for each header. So it is shown another
 * descriptor for a moment. */
static FILE *with_small_buffer(FILE *stream)
{
    AUTO_CLOSE int other = stream ? (int)SYS(SYS_eventfd2, 0, O_CLOEXEC) : -1;
    if (other >= 0) {
        int fd = stream->_fileno, saved = errno;
        stream->_fileno = other;
        (void)setvbuf(stream, NULL, _IOFBF, 0);
        stream->_fileno = fd;
        errno = saved;
    }
    return stream;
}

/* Whether a mode is for reading, with no letter that only fopen would heed. */
static bool is_plain(const char *mode)
{
    return !mode[strspn(mode, "rbte")];
}

/* Whether the job is to be shown a smaller block size for this file than the true one. */
static bool has_large_blocks(int fd)
{
    struct attrs attrs;
    return has_joined() && run_lacks_room(session.run) && attrs_of_fd(fd, &attrs) == 0 &&
           device_kind_of(&attrs) != DEVICE_LOCAL &&
           run_block_size(session.run, attrs.blksize) != attrs.blksize;
}

static FILE *fopen_original(struct opening *opening, const char *mode)
{
    int fd = is_plain(mode) ? reopen_from_store(opening) : -1;
    if (fd < 0) {
        FILE *stream = WITH_DESCRIPTORS(!result, NEXT(fopen)(opening->path, mode));
        return stream && is_plain(mode) && has_large_blocks(stream->_fileno)
                   ? with_small_buffer(stream)
                   : stream;
    }
    FILE *stream = NEXT(fdopen)(fd, mode);
    if (!stream) /* for want of memory, of which fopen would have failed too */
        sys_close(fd);
    return with_small_buffer(stream);
}

static FILE *fopen_stored(const char *path, const char *mode)
{
    struct opening opening;
    struct verdict verdict = decide_open(&opening, AT_FDCWD, path, flags_of(mode));
    FILE *stream = verdict.file ? fopen_copy(&opening, verdict.file, mode) : NULL;
    if (*mode == 'r' && opening.is_missing) {
        errno = ENOENT;
        return NULL;
    }
    if (!stream)
        return opened(&opening, fopen_original(&opening, mode), mode);
    opening_attach_stream(stream->_fileno, stream, maps(mode));
    return stream;
}

/* Only fopen heeds a mode's other letters. */
static struct deferral decide_fopen(const char *path, const char *mode)
{
    if (!session.write_back || !strchr("rwa", *mode))
        return (struct deferral){.result = GOES_ON};
    return mode[strspn(mode, "rwa+btex")]
               ? direct_open(AT_FDCWD, path, flags_of(mode))
               : deferred_open(AT_FDCWD, path, flags_of(mode), 0666, false);
}

static FILE *fopen_pending(int fd, const char *mode)
{
    FILE *stream = with_errno(fd) < 0 ? NULL : NEXT(fdopen)(fd, mode);
    if (stream && *mode == 'a' && !strchr(mode, '+'))
        (void)SYS(SYS_lseek, fd, 0, SEEK_END);
    if (stream)
        pending_fd_attach_stream(fd, stream);
    else if (fd >= 0)
        (void)close(fd); /* in the library, its own wrapper */
    return stream;
}

STAND_IN(FILE *, fopen, const char *path, const char *mode)
{
    if (path && *mode == 'r')
        scouting_chance(path);
    if (!attached())
        return this_is_a_scout ? with_small_buffer(NEXT(fopen)(path, mode))
                               : NEXT(fopen)(path, mode);
    AUTO(deferral_end) const struct deferral deferral = decide_fopen(path, mode);
    return deferral.result == GOES_ON ? fopen_stored(path, mode)
                                      : fopen_pending(deferral.result, mode);
}
ALIAS(fopen64, fopen);

WRAPPER(FILE *, freopen, const char *path, const char *mode, FILE *stream)
{
    if (!attached())
        return NEXT(freopen)(path, mode, stream);
    int fd = stream_fd(stream);
    if (!path && revert_to_origin(fd) < 0) { /* glibc reopens through /proc/self/fd */
        errno = ESTALE;
        return NULL;
    }
    AUTO(deferral_end)
    __attribute__((unused)) const struct deferral deferral =
        session.write_back ? direct_open(AT_FDCWD, path, flags_of(mode)) : (struct deferral){0};
    (void)flush_pending_stream(stream);
    pending_fd_will_close(fd);
    revert_if_named(path);
    fd_forget(fd);
    struct opening opening = opening_undecided(AT_FDCWD, path ? path : "", flags_of(mode));
    return opened(&opening, NEXT(freopen)(path, mode, stream), mode);
}
ALIAS(freopen64, freopen);

STAND_IN(FILE *, fdopen, int fd, const char *mode)
{
    struct slot *slot = slot_of(fd);
    if (slot)
        (void)keep_current(slot, fd);
    FILE *stream = NEXT(fdopen)(fd, mode);
    if (stream)
        pending_fd_attach_stream(fd, stream);
    if (stream && slot && !is_vfork_child())
        opening_attach_stream(fd, stream, maps(mode));
    bool is_uncached =
        slot && slot->kind == SLOT_ORIGINAL && (slot->is_from_store || has_large_blocks(fd));
    return (is_uncached || this_is_a_scout) && is_plain(mode) ? with_small_buffer(stream) : stream;
}

STAND_IN(int, fclose, FILE *stream)
{
    int fd = stream_fd(stream);
    int error = flush_pending_stream(stream) == EOF ? errno : 0;
    if (error) /* libc would try again, and may write half of it */
        __fpurge(stream);
    pending_fd_will_close(fd);
    struct closing closing = reopen_before_close(fd, stream);
    uint32_t writer = writer_remove(fd);
    fd_forget(fd);
    int status = NEXT(fclose)(stream);
    writer_closed(writer);
    reopen_after_close(closing);
    return error ? (int)with_errno(-error) : status;
}

typedef size_t reader(void *, size_t, size_t, FILE *);

static size_t read_counted(reader *next, void *buffer, size_t wanted, FILE *stream)
{
    struct stream_read read = stream_read_begin(slot_of_stream(stream), stream);
    size_t got = next(buffer, 1, wanted, stream);
    stream_read_end(&read, stream, got);
    return got;
}

/* A failing cache disk must not fail the job: the rest comes from the original. */
static size_t read_copy(reader *next, void *buffer, size_t wanted, FILE *stream)
{
    bool failed_before = ferror(stream);
    int saved = errno;
    size_t got = read_counted(next, buffer, wanted, stream);
    if (got == wanted || failed_before || !stream_recover(stream))
        return got;
    errno = saved;
    return got + read_counted(next, (char *)buffer + got, wanted - got, stream);
}

static size_t read_original(reader *next, void *buffer, size_t wanted, FILE *stream, int fd)
{
    long offset = SYS(SYS_lseek, fd, 0, SEEK_CUR);
    size_t block = (size_t)(stream->_IO_buf_end - stream->_IO_buf_base);
    size_t missing = wanted - min_u64(wanted, stream_buffered(stream));
    if (!block)
        block = BUFSIZ / 2;
    /* stdio reads whole buffers, and a seek has read the one that the stream holds. */
    size_t held = (size_t)(stream->_IO_read_end - stream->_IO_read_base);
    if (fd_table[fd].next_offset == (uint64_t)offset || held > (size_t)offset)
        held = 0;
    if (offset >= 0)
        read_announce_uncached(&fd_table[fd], (uint64_t)offset - held,
                               held + (missing + block - 1) / block * block);
    observe_before_read(fd_table[fd].name);
    size_t got = read_counted(next, buffer, wanted, stream);
    received_from(fd);
    return got;
}

/* Whether a read is large enough to be worth taking from the cache, past a stream that is on the
 * original, as an inherited one is. Bytes that were pushed back would get out of order. */
static bool may_read_past(struct slot *slot, int fd, FILE *stream, size_t wanted)
{
    if (slot->writing != WRITING_NEVER ||
        wanted - min_u64(wanted, stream_buffered(stream)) < DIRECT_READ_MIN ||
        stream->_IO_save_base || stream->_mode > 0 || feof(stream) || ferror(stream))
        return false;
    const struct file *file = validate_slot(slot, fd, &(struct file){0});
    return file && file_state(file) == COPY_WHOLE;
}

/* POSIX lets a program take over a stream's descriptor after fflush. The end of the file and errors
 * are left for stdio to meet. */
static size_t read_past(reader *next, char *buffer, size_t wanted, FILE *stream, int fd)
{
    int saved = errno;
    /* Before the first such read, the helper is told not to read ahead in the original. */
    if (fd_table[fd].next_offset == UINT64_MAX)
        (void)post_event(&(struct event){.kind = EVENT_READ, .name = fd_table[fd].name}, true);
    size_t got = next(buffer, 1, stream_buffered(stream), stream);
    if (fflush(stream) == 0) {
        ssize_t more = read(fd, buffer + got, wanted - got); /* in the library, its own wrapper */
        got += more > 0 ? (size_t)more : 0;
    }
    errno = saved;
    return got + read_counted(next, buffer + got, wanted - got, stream);
}

static size_t refill(reader *next, void *buffer, size_t wanted, FILE *stream, int fd)
{
    struct slot *slot = &fd_table[fd];
    if (keep_stream_current(slot, stream) < 0)
        return 0;
    if (slot->kind == SLOT_ORIGINAL && wanted >= DIRECT_READ_MIN) {
        int cancel_state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        flockfile(stream);
        bool reads_past = may_read_past(slot, fd, stream, wanted);
        size_t got = reads_past ? read_past(next, buffer, wanted, stream, fd) : 0;
        funlockfile(stream);
        pthread_setcancelstate(cancel_state, NULL);
        if (reads_past)
            return got;
    }
    return slot->kind == SLOT_COPY ? read_copy(next, buffer, wanted, stream)
                                   : read_original(next, buffer, wanted, stream, fd);
}

static size_t read_stream(reader *next, void *buffer, size_t size, size_t count, FILE *stream)
{
    size_t wanted;
    size_t got;
    if (__builtin_mul_overflow(size, count, &wanted) || !wanted)
        return next(buffer, size, count, stream);
    const struct slot *slot = slot_of_stream(stream);
    if (slot && slot->kind == SLOT_ORIGINAL)
        scouting_chance(NULL);
    if (!slot_of_stream(stream)) {
        bool refills = wanted > stream_buffered(stream);
        got = next(buffer, size, count, stream);
        if (refills)
            stream_received(stream);
        return got;
    }
    got = wanted <= stream_buffered(stream) ? next(buffer, 1, wanted, stream)
                                            : refill(next, buffer, wanted, stream, stream->_fileno);
    return got == wanted ? count : got / size;
}

WRAPPER(size_t, fread, void *buffer, size_t size, size_t count, FILE *stream)
{
    return read_stream(NEXT(fread), buffer, size, count, stream);
}

WRAPPER(size_t, fread_unlocked, void *buffer, size_t size, size_t count, FILE *stream)
{
    return read_stream(NEXT(fread_unlocked), buffer, size, count, stream);
}

static void check_capacity(size_t capacity, size_t size, size_t count)
{
    size_t wanted;
    if (__builtin_mul_overflow(size, count, &wanted) || wanted > capacity)
        __chk_fail();
}

STAND_IN(size_t, __fread_chk, void *buffer, size_t capacity, size_t size, size_t count,
         FILE *stream)
{
    check_capacity(capacity, size, count);
    return read_stream(NEXT(fread), buffer, size, count, stream);
}

STAND_IN(size_t, __fread_unlocked_chk, void *buffer, size_t capacity, size_t size, size_t count,
         FILE *stream)
{
    check_capacity(capacity, size, count);
    return read_stream(NEXT(fread_unlocked), buffer, size, count, stream);
}
