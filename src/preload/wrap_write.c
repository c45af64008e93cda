/* write and its variants. Most files leave the cache when they are opened for writing, but an
 * SQLite database only when it is first written. A write that fails because the cache has filled
 * the disk is made again, after room has been made. */
#include "client/changes.h"
#include "client/deferred.h"
#include "client/room.h"
#include "preload/wrap.h"

#include <sys/uio.h>

DECLARE(ssize_t, write, int fd, const void *data, size_t size);
DECLARE(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset);

/* `offset` is NULL for the descriptor's own. */
static ssize_t write_once(int fd, const char *data, size_t size, const off_t *offset)
{
    return WITH_ROOM(fd, size,
                     offset ? NEXT(pwrite)(fd, data, size, *offset)
                            : PASS(write, (fd, data, size), SYS(SYS_write, fd, data, size)));
}

/* A write that fills the disk stops short, which many programs take for a failure. */
static ssize_t write_whole(int fd, const char *data, size_t size, off_t *offset)
{
    ssize_t last = write_once(fd, data, size, offset);
    if (last <= 0 || (size_t)last == size)
        return last;
    int before = errno;
    size_t done = 0;
    while (last > 0 && (done += (size_t)last) < size && room_may_have_run_out(fd)) {
        if (offset)
            *offset += last;
        last = write_once(fd, data + done, size - done, offset);
    }
    errno = before;
    return (ssize_t)done;
}

STAND_IN(ssize_t, write, int fd, const void *data, size_t size)
{
    return write_whole(fd, data, size, NULL);
}

STAND_IN(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset)
{
    return write_whole(fd, data, size, &offset);
}
ALIAS(pwrite64, pwrite);

/* The array is the job's, and so is read only where that is needed. */
static size_t size_of_parts(int fd, const struct iovec *parts, int count)
{
    size_t size = 0;
    for (int i = 0; i < count && parts && (i || pending_fd_ino(fd)); i++)
        size += parts[i].iov_len;
    return size;
}

WRAPPER(ssize_t, writev, int fd, const struct iovec *parts, int count)
{
    return WITH_ROOM(fd, size_of_parts(fd, parts, count),
                     PASS(writev, (fd, parts, count), SYS(SYS_writev, fd, parts, count)));
}

WRAPPER(ssize_t, pwritev, int fd, const struct iovec *parts, int count, off_t offset)
{
    return WITH_ROOM(fd, size_of_parts(fd, parts, count), NEXT(pwritev)(fd, parts, count, offset));
}
ALIAS(pwritev64, pwritev);

WRAPPER(ssize_t, pwritev2, int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    return WITH_ROOM(fd, size_of_parts(fd, parts, count),
                     PASS(pwritev2, (fd, parts, count, offset, flags),
                          SYS(NR_PWRITEV2, fd, parts, count, offset, 0, flags)));
}
ALIAS(pwritev64v2, pwritev2);

WRAPPER(int, ftruncate, int fd, off_t size)
{
    return WITH_ROOM(fd, 0, PASS(ftruncate, (fd, size), SYS(SYS_ftruncate, fd, size)));
}
ALIAS(ftruncate64, ftruncate);

WRAPPER(int, fallocate, int fd, int mode, off_t offset, off_t size)
{
    return WITH_ROOM(fd, size, NEXT(fallocate)(fd, mode, offset, size));
}
ALIAS(fallocate64, fallocate);

/* It returns its error, and libc's may or may not leave that in `errno` too. */
WRAPPER(int, posix_fallocate, int fd, off_t offset, off_t size)
{
    int left = errno, error;
    long status = WITH_ROOM(
        fd, size,
        (error = NEXT(posix_fallocate)(fd, offset, size), left = errno, with_errno(-error)));
    error = status < 0 ? errno : 0;
    errno = left;
    return error;
}
ALIAS(posix_fallocate64, posix_fallocate);

WRAPPER(int, truncate, const char *path, off_t size)
{
    DEFER(direct_change(AT_FDCWD, path, 0, 0, NULL));
    if (path && attached())
        will_write_path(AT_FDCWD, path);
    return NEXT(truncate)(path, size);
}
ALIAS(truncate64, truncate);
