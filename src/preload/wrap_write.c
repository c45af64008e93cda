/* write and its kin. Other files are given up when they are opened for writing, but a database only
 * when it is first written. */
#include "preload/changes.h"
#include "preload/wrap.h"

#include <sys/uio.h>

WRAPPER(ssize_t, write, int fd, const void *data, size_t size)
{
    will_write_fd(fd);
    return PASS(write, (fd, data, size), SYS(SYS_write, fd, data, size));
}

WRAPPER(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset)
{
    will_write_fd(fd);
    return NEXT(pwrite)(fd, data, size, offset);
}
ALIAS(pwrite64, pwrite);

WRAPPER(ssize_t, writev, int fd, const struct iovec *parts, int count)
{
    will_write_fd(fd);
    return PASS(writev, (fd, parts, count), SYS(SYS_writev, fd, parts, count));
}

WRAPPER(ssize_t, pwritev, int fd, const struct iovec *parts, int count, off_t offset)
{
    will_write_fd(fd);
    return NEXT(pwritev)(fd, parts, count, offset);
}
ALIAS(pwritev64, pwritev);

WRAPPER(ssize_t, pwritev2, int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    will_write_fd(fd);
    return PASS(pwritev2, (fd, parts, count, offset, flags),
                SYS(NR_PWRITEV2, fd, parts, count, offset, 0, flags));
}
ALIAS(pwritev64v2, pwritev2);

WRAPPER(int, ftruncate, int fd, off_t size)
{
    will_write_fd(fd);
    return PASS(ftruncate, (fd, size), SYS(SYS_ftruncate, fd, size));
}
ALIAS(ftruncate64, ftruncate);

WRAPPER(int, fallocate, int fd, int mode, off_t offset, off_t size)
{
    will_write_fd(fd);
    return NEXT(fallocate)(fd, mode, offset, size);
}
ALIAS(fallocate64, fallocate);

WRAPPER(int, posix_fallocate, int fd, off_t offset, off_t size)
{
    will_write_fd(fd);
    return NEXT(posix_fallocate)(fd, offset, size);
}
ALIAS(posix_fallocate64, posix_fallocate);

WRAPPER(int, truncate, const char *path, off_t size)
{
    if (path && attached())
        will_write_path(AT_FDCWD, path);
    return NEXT(truncate)(path, size);
}
ALIAS(truncate64, truncate);
