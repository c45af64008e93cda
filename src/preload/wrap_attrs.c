/* Setting a file's mode, owner, times and extended attributes. */
#include "client/changes.h"
#include "client/deferred.h"
#include "client/sqlite.h"
#include "preload/wrap.h"

/* What a call acts on, as the arguments of change_begin. */
#define ON_PATH AT_FDCWD, path, 0
#define ON_LINK AT_FDCWD, path, AT_SYMLINK_NOFOLLOW
#define ON_FD fd, NULL, 0
#define AT(flags) dirfd, path, flags

/* What a call sets, for --write-back. */
#define OTHER ((struct new_attrs){0})

static struct new_attrs new_mode(mode_t mode)
{
    return (struct new_attrs){SET_MODE, .mode = mode & 07777};
}

static struct new_attrs new_owner(uid_t user, gid_t group)
{
    return (struct new_attrs){SET_OWNER, .uid = user, .gid = group};
}

static struct new_attrs new_times(const struct timespec *times)
{
    const struct timespec present = {.tv_nsec = UTIME_NOW};
    return (struct new_attrs){SET_TIMES,
                              .times = {times ? times[0] : present, times ? times[1] : present}};
}

static struct new_attrs from_microseconds(const struct timeval *times)
{
    const unsigned long limit = 1000000;
    if (times &&
        ((unsigned long)times[0].tv_usec >= limit || (unsigned long)times[1].tv_usec >= limit))
        return OTHER;
    return new_times(times ? (struct timespec[]){{times[0].tv_sec, times[0].tv_usec * 1000},
                                                 {times[1].tv_sec, times[1].tv_usec * 1000}}
                           : NULL);
}

static struct new_attrs from_seconds(const time_t *times)
{
    return new_times(times ? (struct timespec[]){{times[0], 0}, {times[1], 0}} : NULL);
}

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` and `arguments` bring their own
#define SETTER(name, kind, target, set, parameters, arguments)                                     \
    SETTER_UNLESS(false, name, kind, (target), set, parameters, arguments)
#define SETTER_UNLESS(is_needless, name, kind, target, set, parameters, arguments)                 \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        if (is_needless)                                                                           \
            return 0;                                                                              \
        DEFER(deferred_set_attrs(set, UNPACK target));                                             \
        struct change change;                                                                      \
        int status = change_begin(&change, CHANGE_##kind, UNPACK target);                          \
        if (status < 0)                                                                            \
            return (int)with_errno(status);                                                        \
        status = NEXT(name) arguments;                                                             \
        change_end(&change);                                                                       \
        return status;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

SETTER(chmod, RIGHTS, ON_PATH, new_mode(mode), (const char *path, mode_t mode), (path, mode))
SETTER(lchmod, RIGHTS, ON_LINK, new_mode(mode), (const char *path, mode_t mode), (path, mode))
SETTER(fchmod, RIGHTS, ON_FD, new_mode(mode), (int fd, mode_t mode), (fd, mode))
SETTER(fchmodat, RIGHTS, AT(flags), new_mode(mode),
       (int dirfd, const char *path, mode_t mode, int flags), (dirfd, path, mode, flags))

SETTER(chown, RIGHTS, ON_PATH, new_owner(user, group), (const char *path, uid_t user, gid_t group),
       (path, user, group))
SETTER(lchown, RIGHTS, ON_LINK, new_owner(user, group), (const char *path, uid_t user, gid_t group),
       (path, user, group))
SETTER_UNLESS(sqlite_keeps_owner(fd, user, group), fchown, RIGHTS, (ON_FD), new_owner(user, group),
              (int fd, uid_t user, gid_t group), (fd, user, group))
SETTER(fchownat, RIGHTS, AT(flags), new_owner(user, group),
       (int dirfd, const char *path, uid_t user, gid_t group, int flags),
       (dirfd, path, user, group, flags))

SETTER(setxattr, RIGHTS, ON_PATH, OTHER,
       (const char *path, const char *name, const void *value, size_t size, int flags),
       (path, name, value, size, flags))
SETTER(lsetxattr, RIGHTS, ON_LINK, OTHER,
       (const char *path, const char *name, const void *value, size_t size, int flags),
       (path, name, value, size, flags))
SETTER(fsetxattr, RIGHTS, ON_FD, OTHER,
       (int fd, const char *name, const void *value, size_t size, int flags),
       (fd, name, value, size, flags))
SETTER(removexattr, RIGHTS, ON_PATH, OTHER, (const char *path, const char *name), (path, name))
SETTER(lremovexattr, RIGHTS, ON_LINK, OTHER, (const char *path, const char *name), (path, name))
SETTER(fremovexattr, RIGHTS, ON_FD, OTHER, (int fd, const char *name), (fd, name))

SETTER(utime, TIMES, ON_PATH, from_seconds(times), (const char *path, const void *times),
       (path, times))
SETTER(utimes, TIMES, ON_PATH, from_microseconds(times), (const char *path, const void *times),
       (path, times))
SETTER(lutimes, TIMES, ON_LINK, from_microseconds(times), (const char *path, const void *times),
       (path, times))
SETTER(futimes, TIMES, ON_FD, from_microseconds(times), (int fd, const void *times), (fd, times))
SETTER(futimesat, TIMES, AT(0), from_microseconds(times),
       (int dirfd, const char *path, const void *times), (dirfd, path, times))
SETTER(futimens, TIMES, ON_FD, new_times(times), (int fd, const void *times), (fd, times))
SETTER(utimensat, TIMES, AT(flags), new_times(times),
       (int dirfd, const char *path, const void *times, int flags), (dirfd, path, times, flags))
