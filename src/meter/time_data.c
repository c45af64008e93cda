/* Calls on open files. */
#include "meter/timing.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <stdio.h>

static ssize_t was_read(usec_t began, int fd, off_t offset, ssize_t got)
{
    timed_read(began, fd, offset, got);
    return got;
}

WRAPPER(ssize_t, read, int fd, void *buffer, size_t size)
{
    usec_t began = timing_begin();
    return was_read(began, fd, -1, PASS(read, (fd, buffer, size), SYS(SYS_read, fd, buffer, size)));
}

WRAPPER(ssize_t, __read_chk, int fd, void *buffer, size_t size, size_t room)
{
    usec_t began = timing_begin();
    return was_read(began, fd, -1, NEXT(__read_chk)(fd, buffer, size, room));
}

WRAPPER(ssize_t, pread, int fd, void *buffer, size_t size, off_t offset)
{
    usec_t began = timing_begin();
    return was_read(
        began, fd, offset,
        PASS(pread, (fd, buffer, size, offset), SYS(SYS_pread64, fd, buffer, size, offset)));
}
ALIAS(pread64, pread);

WRAPPER(ssize_t, readv, int fd, const void *parts, int count)
{
    usec_t began = timing_begin();
    return was_read(began, fd, -1, NEXT(readv)(fd, parts, count));
}

WRAPPER(ssize_t, preadv, int fd, const void *parts, int count, off_t offset)
{
    usec_t began = timing_begin();
    return was_read(began, fd, offset, NEXT(preadv)(fd, parts, count, offset));
}
ALIAS(preadv64, preadv);

/* What the stream's buffer holds is not worth the clock. */
static usec_t begin_unless_buffered(const FILE *stream, size_t wanted)
{
    return wanted > (size_t)(stream->_IO_read_end - stream->_IO_read_ptr) ? timing_begin() : 0;
}

WRAPPER(size_t, fread, void *buffer, size_t size, size_t count, FILE *stream)
{
    usec_t began = begin_unless_buffered(stream, size * count);
    size_t got = NEXT(fread)(buffer, size, count, stream);
    timed_read(began, stream->_fileno, -1, (ssize_t)(got * size));
    return got;
}

WRAPPER(size_t, __fread_chk, void *buffer, size_t room, size_t size, size_t count, FILE *stream)
{
    usec_t began = begin_unless_buffered(stream, size * count);
    size_t got = NEXT(__fread_chk)(buffer, room, size, count, stream);
    timed_read(began, stream->_fileno, -1, (ssize_t)(got * size));
    return got;
}

static ssize_t was_written(usec_t began, int fd, ssize_t written)
{
    timed_fd(ACT_WRITE, began, fd, written);
    return written;
}

WRAPPER(ssize_t, write, int fd, const void *data, size_t size)
{
    usec_t began = timing_begin();
    return was_written(began, fd, PASS(write, (fd, data, size), SYS(SYS_write, fd, data, size)));
}

WRAPPER(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset)
{
    usec_t began = timing_begin();
    return was_written(began, fd, NEXT(pwrite)(fd, data, size, offset));
}
ALIAS(pwrite64, pwrite);

WRAPPER(ssize_t, writev, int fd, const void *parts, int count)
{
    usec_t began = timing_begin();
    return was_written(began, fd,
                       PASS(writev, (fd, parts, count), SYS(SYS_writev, fd, parts, count)));
}

static int was_synced(usec_t began, int fd, int status)
{
    timed_fd(ACT_SYNC, began, fd, 0);
    return status;
}

static int was_locked(usec_t began, int fd, int status)
{
    timed_fd(ACT_LOCK, began, fd, 0);
    if (began && status < 0 && (errno == EAGAIN || errno == EACCES))
        timing_refused(fd);
    return status;
}

WRAPPER(int, fsync, int fd)
{
    usec_t began = timing_begin();
    return was_synced(began, fd, NEXT(fsync)(fd));
}

WRAPPER(int, fdatasync, int fd)
{
    usec_t began = timing_begin();
    return was_synced(began, fd, NEXT(fdatasync)(fd));
}

WRAPPER(int, flock, int fd, int operation)
{
    usec_t began = timing_begin();
    return was_locked(began, fd, NEXT(flock)(fd, operation));
}

WRAPPER(int, lockf, int fd, int command, off_t length)
{
    usec_t began = timing_begin();
    return was_locked(began, fd, NEXT(lockf)(fd, command, length));
}
ALIAS(lockf64, lockf);

WRAPPER(int, fcntl, int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    usec_t began = is_lock_command(command) ? timing_begin() : 0;
    return was_locked(began, fd,
                      PASS(fcntl, (fd, command, argument), SYS(SYS_fcntl, fd, command, argument)));
}
ALIAS(fcntl64, fcntl);

WRAPPER(int, close, int fd)
{
    timing_forget(fd);
    usec_t began = timing_begin();
    int status = PASS(close, (fd), SYS(SYS_close, fd));
    timed_path(ACT_CLOSE, began, fd, NULL, false);
    return status;
}

WRAPPER(int, fclose, FILE *stream)
{
    usec_t began = timing_begin();
    int status = NEXT(fclose)(stream);
    timed_path(ACT_CLOSE, began, -1, NULL, false);
    return status;
}
