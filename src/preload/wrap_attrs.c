/* Setting a file's mode, owner, times and extended attributes. */
#include "client/changes.h"
#include "preload/wrap.h"

/* What a call acts on, as the arguments of change_begin. */
#define ON_PATH AT_FDCWD, path, 0
#define ON_LINK AT_FDCWD, path, AT_SYMLINK_NOFOLLOW
#define ON_FD fd, NULL, 0
#define AT(flags) dirfd, path, flags

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define SETTER(name, kind, target, parameters, arguments)                                          \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        struct change change;                                                                      \
        int status = change_begin(&change, CHANGE_##kind, target);                                 \
        if (status < 0)                                                                            \
            return (int)with_errno(status);                                                        \
        status = NEXT(name) arguments;                                                             \
        change_end(&change);                                                                       \
        return status;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

SETTER(chmod, RIGHTS, ON_PATH, (const char *path, mode_t mode), (path, mode))
SETTER(lchmod, RIGHTS, ON_LINK, (const char *path, mode_t mode), (path, mode))
SETTER(fchmod, RIGHTS, ON_FD, (int fd, mode_t mode), (fd, mode))
SETTER(fchmodat, RIGHTS, AT(flags), (int dirfd, const char *path, mode_t mode, int flags),
       (dirfd, path, mode, flags))

SETTER(chown, RIGHTS, ON_PATH, (const char *path, uid_t user, gid_t group), (path, user, group))
SETTER(lchown, RIGHTS, ON_LINK, (const char *path, uid_t user, gid_t group), (path, user, group))
SETTER(fchown, RIGHTS, ON_FD, (int fd, uid_t user, gid_t group), (fd, user, group))
SETTER(fchownat, RIGHTS, AT(flags),
       (int dirfd, const char *path, uid_t user, gid_t group, int flags),
       (dirfd, path, user, group, flags))

SETTER(setxattr, RIGHTS, ON_PATH,
       (const char *path, const char *name, const void *value, size_t size, int flags),
       (path, name, value, size, flags))
SETTER(lsetxattr, RIGHTS, ON_LINK,
       (const char *path, const char *name, const void *value, size_t size, int flags),
       (path, name, value, size, flags))
SETTER(fsetxattr, RIGHTS, ON_FD,
       (int fd, const char *name, const void *value, size_t size, int flags),
       (fd, name, value, size, flags))
SETTER(removexattr, RIGHTS, ON_PATH, (const char *path, const char *name), (path, name))
SETTER(lremovexattr, RIGHTS, ON_LINK, (const char *path, const char *name), (path, name))
SETTER(fremovexattr, RIGHTS, ON_FD, (int fd, const char *name), (fd, name))

SETTER(utime, TIMES, ON_PATH, (const char *path, const void *times), (path, times))
SETTER(utimes, TIMES, ON_PATH, (const char *path, const void *times), (path, times))
SETTER(lutimes, TIMES, ON_LINK, (const char *path, const void *times), (path, times))
SETTER(futimes, TIMES, ON_FD, (int fd, const void *times), (fd, times))
SETTER(futimesat, TIMES, AT(0), (int dirfd, const char *path, const void *times),
       (dirfd, path, times))
SETTER(futimens, TIMES, ON_FD, (int fd, const void *times), (fd, times))
SETTER(utimensat, TIMES, AT(flags), (int dirfd, const char *path, const void *times, int flags),
       (dirfd, path, times, flags))
