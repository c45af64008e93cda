/* Calls on open files. */
#include "meter/descriptors.h"
#include "meter/timing.h"
#include "sys/sqlite_format.h"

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

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define STREAM_READER(name, parameters, arguments)                                                 \
    WRAPPER(size_t, name, UNPACK parameters)                                                       \
    {                                                                                              \
        usec_t began = begin_unless_buffered(stream, size * count);                                \
        size_t got = NEXT(name) arguments;                                                         \
        timed_read(began, stream->_fileno, -1, (ssize_t)(got * size));                             \
        return got;                                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

STREAM_READER(fread, (void *buffer, size_t size, size_t count, FILE *stream),
              (buffer, size, count, stream))
STREAM_READER(fread_unlocked, (void *buffer, size_t size, size_t count, FILE *stream),
              (buffer, size, count, stream))
STREAM_READER(__fread_chk, (void *buffer, size_t capacity, size_t size, size_t count, FILE *stream),
              (buffer, capacity, size, count, stream))

#define WRITER(name, parameters, call)                                                             \
    TIMED(ssize_t, name, parameters, call, (void)timed_fd(ACT_WRITE, began, fd, result))

WRITER(write, (int fd, const void *data, size_t size),
       PASS(write, (fd, data, size), SYS(SYS_write, fd, data, size)))
WRITER(pwrite, (int fd, const void *data, size_t size, off_t offset),
       NEXT(pwrite)(fd, data, size, offset))
WRITER(writev, (int fd, const void *parts, int count),
       PASS(writev, (fd, parts, count), SYS(SYS_writev, fd, parts, count)))
ALIAS(pwrite64, pwrite);

TIMED(int, fsync, (int fd), NEXT(fsync)(fd), (void)timed_fd(ACT_SYNC, began, fd, 0))
TIMED(int, fdatasync, (int fd), NEXT(fdatasync)(fd), (void)timed_fd(ACT_SYNC, began, fd, 0))

/* The kernel has accepted `range`, unless that is NULL. */
static bool is_database_lock(const struct flock *range)
{
    off_t start = range ? range->l_start : -1;
    return (start >= SQLITE_PENDING && start <= SQLITE_SHARED) ||
           (start >= WAL_WRITER && start <= WAL_IN_USE) || (start == 0 && range->l_type == F_UNLCK);
}

/* A lock can tell the job of another's change, as input does. */
static void timed_lock(usec_t began, int fd, int status, const struct flock *range)
{
    if (!began)
        return;
    usec_t time = timed_fd(ACT_LOCK, began, fd, 0);
    if (status < 0 && (errno == EAGAIN || errno == EACCES))
        timing_refused(fd);
    if (!is_database_lock(status < 0 ? NULL : range))
        note_input();
    else if (time)
        ADD(meter->database_locks, time);
}

TIMED(int, flock, (int fd, int operation), NEXT(flock)(fd, operation),
      timed_lock(began, fd, result, NULL))
TIMED(int, lockf, (int fd, int command, off_t length), NEXT(lockf)(fd, command, length),
      timed_lock(began, fd, result, NULL))
ALIAS(lockf64, lockf);

WRAPPER(int, fcntl, int fd, int command, ...)
{
    void *argument = ARGUMENT_AFTER(command, void *);
    usec_t began = is_lock_command(command) ? timing_begin() : 0;
    int result = PASS(fcntl, (fd, command, argument), SYS(SYS_fcntl, fd, command, argument));
    timed_lock(began, fd, result, argument);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        descriptor_duplicated(fd, result);
    return result;
}
ALIAS(fcntl64, fcntl);

TIMED(int, close, (int fd), PASS(close, (fd), SYS(SYS_close, fd)), timed_close(began, fd))

WRAPPER(int, fclose, FILE *stream)
{
    int fd = stream ? stream->_fileno : -1;
    usec_t began = timing_begin();
    int status = NEXT(fclose)(stream);
    timed_close(began, fd);
    return status;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define DUPLICATE(name, parameters, arguments)                                                     \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        int result = NEXT(name) arguments;                                                         \
        descriptor_duplicated(from, result);                                                       \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

DUPLICATE(dup, (int from), (from))
DUPLICATE(dup2, (int from, int to), (from, to))
DUPLICATE(dup3, (int from, int to, int flags), (from, to, flags))

FORWARD(descriptor_receives(fd), ssize_t, recv, (int fd, void *buffer, size_t size, int flags),
        (fd, buffer, size, flags))
FORWARD(descriptor_receives(fd), ssize_t, recvfrom,
        (int fd, void *buffer, size_t size, int flags, void *from, void *from_size),
        (fd, buffer, size, flags, from, from_size))
FORWARD(descriptor_receives(fd), ssize_t, recvmsg, (int fd, void *message, int flags),
        (fd, message, flags))
