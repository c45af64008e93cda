/* Calls on open files. */
#include "meter/timing.h"

#include <stdio.h>

#define READER(name, parameters, offset, call)                                                     \
    TIMED(ssize_t, name, parameters, call, timed_read(began, fd, offset, result))

READER(read, (int fd, void *buffer, size_t size), -1,
       PASS(read, (fd, buffer, size), SYS(SYS_read, fd, buffer, size)))
READER(__read_chk, (int fd, void *buffer, size_t size, size_t capacity), -1,
       NEXT(__read_chk)(fd, buffer, size, capacity))
READER(pread, (int fd, void *buffer, size_t size, off_t offset), offset,
       PASS(pread, (fd, buffer, size, offset), SYS(SYS_pread64, fd, buffer, size, offset)))
READER(readv, (int fd, const void *parts, int count), -1, NEXT(readv)(fd, parts, count))
READER(preadv, (int fd, const void *parts, int count, off_t offset), offset,
       NEXT(preadv)(fd, parts, count, offset))
ALIAS(pread64, pread);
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

WRAPPER(size_t, __fread_chk, void *buffer, size_t capacity, size_t size, size_t count, FILE *stream)
{
    usec_t began = begin_unless_buffered(stream, size * count);
    size_t got = NEXT(__fread_chk)(buffer, capacity, size, count, stream);
    timed_read(began, stream->_fileno, -1, (ssize_t)(got * size));
    return got;
}

#define WRITER(name, parameters, call)                                                             \
    TIMED(ssize_t, name, parameters, call, timed_fd(ACT_WRITE, began, fd, result))

WRITER(write, (int fd, const void *data, size_t size),
       PASS(write, (fd, data, size), SYS(SYS_write, fd, data, size)))
WRITER(pwrite, (int fd, const void *data, size_t size, off_t offset),
       NEXT(pwrite)(fd, data, size, offset))
WRITER(writev, (int fd, const void *parts, int count),
       PASS(writev, (fd, parts, count), SYS(SYS_writev, fd, parts, count)))
ALIAS(pwrite64, pwrite);

TIMED(int, fsync, (int fd), NEXT(fsync)(fd), timed_fd(ACT_SYNC, began, fd, 0))
TIMED(int, fdatasync, (int fd), NEXT(fdatasync)(fd), timed_fd(ACT_SYNC, began, fd, 0))

static void timed_lock(usec_t began, int fd, int status)
{
    timed_fd(ACT_LOCK, began, fd, 0);
    if (began && status < 0 && (errno == EAGAIN || errno == EACCES))
        timing_refused(fd);
}

TIMED(int, flock, (int fd, int operation), NEXT(flock)(fd, operation),
      timed_lock(began, fd, result))
TIMED(int, lockf, (int fd, int command, off_t length), NEXT(lockf)(fd, command, length),
      timed_lock(began, fd, result))
ALIAS(lockf64, lockf);

WRAPPER(int, fcntl, int fd, int command, ...)
{
    void *argument = ARGUMENT_AFTER(command, void *);
    usec_t began = is_lock_command(command) ? timing_begin() : 0;
    int result = PASS(fcntl, (fd, command, argument), SYS(SYS_fcntl, fd, command, argument));
    timed_lock(began, fd, result);
    return result;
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

TIMED(int, fclose, (FILE * stream), NEXT(fclose)(stream),
      timed_path(ACT_CLOSE, began, -1, NULL, false))
