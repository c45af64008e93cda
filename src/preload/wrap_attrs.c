/* Setting a file's mode, owner, times and extended attributes. */
#include "client/changes.h"
#include "preload/wrap.h"

enum { FOLLOW = 0, NOFOLLOW = AT_SYMLINK_NOFOLLOW };

/* The value of `call`, made between change_begin and change_end. */
#define CHANGING(kind, dirfd, path, flags, call)                                                   \
    __extension__({                                                                                \
        struct change change;                                                                      \
        int status = (int)with_errno(change_begin(&change, kind, dirfd, path, flags));             \
        if (status == 0) {                                                                         \
            status = (call);                                                                       \
            change_end(&change);                                                                   \
        }                                                                                          \
        status;                                                                                    \
    })

WRAPPER(int, chmod, const char *path, mode_t mode)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, FOLLOW, NEXT(chmod)(path, mode));
}

WRAPPER(int, lchmod, const char *path, mode_t mode)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, NOFOLLOW, NEXT(lchmod)(path, mode));
}

WRAPPER(int, fchmod, int fd, mode_t mode)
{
    return CHANGING(CHANGE_RIGHTS, fd, NULL, 0, NEXT(fchmod)(fd, mode));
}

WRAPPER(int, fchmodat, int dirfd, const char *path, mode_t mode, int flags)
{
    return CHANGING(CHANGE_RIGHTS, dirfd, path, flags, NEXT(fchmodat)(dirfd, path, mode, flags));
}

WRAPPER(int, chown, const char *path, uid_t user, gid_t group)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, FOLLOW, NEXT(chown)(path, user, group));
}

WRAPPER(int, lchown, const char *path, uid_t user, gid_t group)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, NOFOLLOW, NEXT(lchown)(path, user, group));
}

WRAPPER(int, fchown, int fd, uid_t user, gid_t group)
{
    return CHANGING(CHANGE_RIGHTS, fd, NULL, 0, NEXT(fchown)(fd, user, group));
}

WRAPPER(int, fchownat, int dirfd, const char *path, uid_t user, gid_t group, int flags)
{
    return CHANGING(CHANGE_RIGHTS, dirfd, path, flags,
                    NEXT(fchownat)(dirfd, path, user, group, flags));
}

WRAPPER(int, setxattr, const char *path, const char *name, const void *value, size_t size,
        int flags)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, FOLLOW,
                    NEXT(setxattr)(path, name, value, size, flags));
}

WRAPPER(int, lsetxattr, const char *path, const char *name, const void *value, size_t size,
        int flags)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, NOFOLLOW,
                    NEXT(lsetxattr)(path, name, value, size, flags));
}

WRAPPER(int, fsetxattr, int fd, const char *name, const void *value, size_t size, int flags)
{
    return CHANGING(CHANGE_RIGHTS, fd, NULL, 0, NEXT(fsetxattr)(fd, name, value, size, flags));
}

WRAPPER(int, removexattr, const char *path, const char *name)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, FOLLOW, NEXT(removexattr)(path, name));
}

WRAPPER(int, lremovexattr, const char *path, const char *name)
{
    return CHANGING(CHANGE_RIGHTS, AT_FDCWD, path, NOFOLLOW, NEXT(lremovexattr)(path, name));
}

WRAPPER(int, fremovexattr, int fd, const char *name)
{
    return CHANGING(CHANGE_RIGHTS, fd, NULL, 0, NEXT(fremovexattr)(fd, name));
}

WRAPPER(int, utime, const char *path, const void *times)
{
    return CHANGING(CHANGE_TIMES, AT_FDCWD, path, FOLLOW, NEXT(utime)(path, times));
}

WRAPPER(int, utimes, const char *path, const void *times)
{
    return CHANGING(CHANGE_TIMES, AT_FDCWD, path, FOLLOW, NEXT(utimes)(path, times));
}

WRAPPER(int, lutimes, const char *path, const void *times)
{
    return CHANGING(CHANGE_TIMES, AT_FDCWD, path, NOFOLLOW, NEXT(lutimes)(path, times));
}

WRAPPER(int, futimes, int fd, const void *times)
{
    return CHANGING(CHANGE_TIMES, fd, NULL, 0, NEXT(futimes)(fd, times));
}

WRAPPER(int, futimesat, int dirfd, const char *path, const void *times)
{
    return CHANGING(CHANGE_TIMES, dirfd, path, FOLLOW, NEXT(futimesat)(dirfd, path, times));
}

WRAPPER(int, futimens, int fd, const void *times)
{
    return CHANGING(CHANGE_TIMES, fd, NULL, 0, NEXT(futimens)(fd, times));
}

WRAPPER(int, utimensat, int dirfd, const char *path, const void *times, int flags)
{
    return CHANGING(CHANGE_TIMES, dirfd, path, flags, NEXT(utimensat)(dirfd, path, times, flags));
}
