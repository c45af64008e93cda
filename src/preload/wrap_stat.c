/* stat, access and their kin. client/lookup.h decides. */
#include "client/deferred.h"
#include "client/lookup.h"
#include "preload/wrap.h"

enum { KNOWN_FLAGS = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH };

/* Takes in the result of a real call that gave no attributes, or too few, and returns it. */
static int without_attrs(const struct lookup *lookup, int status)
{
    lookup_end_without_attrs(lookup, status_of(status));
    return status;
}

DECLARE(int, fstatat, int, const char *, struct stat *, int);
DECLARE(int, fstat, int, struct stat *);

static int stat_stored(int dirfd, const char *path, struct stat *st, int flags)
{
    struct lookup lookup = {
        .dirfd = dirfd, .path = path, .flags = flags, .answerable = st && !(flags & ~KNOWN_FLAGS)};
    int status = lookup_begin_stat(&lookup);
    if (status < 0)
        return (int)with_errno(status);
    if (!lookup.answer) {
        struct attrs seen;
        do {
            if (!path && flags == AT_EMPTY_PATH)
                status = PASS(fstat, (dirfd, st), SYS(SYS_fstat, dirfd, st));
            else
                status = PASS(fstatat, (dirfd, path, st, flags),
                              SYS(SYS_newfstatat, dirfd, path, st, flags));
        } while (status < 0 && lookup_may_repeat(&lookup, -errno));
        if (status < 0)
            return without_attrs(&lookup, status);
        attrs_from_stat(st, &seen);
        lookup_end(&lookup, &seen);
    }
    if (lookup.answer)
        attrs_to_stat(lookup.answer, st);
    return 0;
}

static int stat_any(int dirfd, const char *path, struct stat *st, int flags)
{
    if (!attached() || !session.write_back || !st)
        return stat_stored(dirfd, path, st, flags);
    struct attrs looked, attrs;
    int status = deferred_look(dirfd, path, flags, &looked);
    if (status == 0)
        attrs_to_stat(&looked, st);
    if (status != GOES_ON)
        return (int)with_errno(status);
    if (stat_stored(dirfd, path, st, flags) < 0)
        return -1;
    attrs_from_stat(st, &attrs);
    if (!st->st_rdev && deferred_adjust(&looked, &attrs))
        attrs_to_stat(&attrs, st);
    return 0;
}

STAND_IN(int, fstatat, int dirfd, const char *path, struct stat *st, int flags)
{
    return stat_any(dirfd, path, st, flags);
}
ALIAS(fstatat64, fstatat);

STAND_IN(int, stat, const char *path, struct stat *st)
{
    return stat_any(AT_FDCWD, path, st, 0);
}
ALIAS(stat64, stat);

STAND_IN(int, lstat, const char *path, struct stat *st)
{
    return stat_any(AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}
ALIAS(lstat64, lstat);

STAND_IN(int, fstat, int fd, struct stat *st)
{
    return stat_any(fd, NULL, st, AT_EMPTY_PATH);
}
ALIAS(fstat64, fstat);

/* What programs built before glibc 2.33 call. On 64 bits there is only one layout. */
STAND_IN(int, __fxstatat, int layout, int dirfd, const char *path, struct stat *st, int flags)
{
    return layout == 0 || layout == 1 ? stat_any(dirfd, path, st, flags) : (int)with_errno(-EINVAL);
}
ALIAS(__fxstatat64, __fxstatat);

STAND_IN(int, __xstat, int layout, const char *path, struct stat *st)
{
    return wrap___fxstatat(layout, AT_FDCWD, path, st, 0);
}
ALIAS(__xstat64, __xstat);

STAND_IN(int, __lxstat, int layout, const char *path, struct stat *st)
{
    return wrap___fxstatat(layout, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}
ALIAS(__lxstat64, __lxstat);

STAND_IN(int, __fxstat, int layout, int fd, struct stat *st)
{
    return wrap___fxstatat(layout, fd, NULL, st, AT_EMPTY_PATH);
}
ALIAS(__fxstat64, __fxstat);

DECLARE(int, statx, int, const char *, int, unsigned, struct kernel_statx *);

static int statx_stored(int dirfd, const char *path, int flags, unsigned mask,
                        struct kernel_statx *stx)
{
    bool answerable =
        stx && !(flags & ~(KNOWN_FLAGS | STATX_CACHED)) && !(mask & ~(unsigned)STATX_HELD_FIELDS);
    struct lookup lookup = {.dirfd = dirfd, .path = path, .flags = flags, .answerable = answerable};
    int status = lookup_begin_stat(&lookup);
    if (status < 0)
        return (int)with_errno(status);
    if (!lookup.answer || !lookup.answer->mask) { /* no mask: this kernel has no statx */
        struct attrs seen;
        if (lookup_is_of_fd(&lookup) && slot_of(dirfd)) /* enough to know a copy by */
            mask |= STATX_VERSION_FIELDS;
        do {
            status = PASS(statx, (dirfd, path, flags, mask, stx),
                          SYS(NR_STATX, dirfd, path, flags, mask, stx));
        } while (status < 0 && errno != ENOSYS && lookup_may_repeat(&lookup, -errno));
        if (status < 0)
            return without_attrs(&lookup, status);
        attrs_from_statx(stx, &seen);
        if ((seen.mask & STATX_VERSION_FIELDS) == STATX_VERSION_FIELDS)
            lookup_end(&lookup, &seen);
        else
            (void)without_attrs(&lookup, 0);
    }
    if (lookup.answer)
        attrs_to_statx(lookup.answer, stx);
    return 0;
}

STAND_IN(int, statx, int dirfd, const char *path, int flags, unsigned mask,
         struct kernel_statx *stx)
{
    if (!attached() || !session.write_back || !stx || !session.write_back->dirs->attrs.mask)
        return statx_stored(dirfd, path, flags, mask, stx);
    struct attrs looked, attrs;
    int status = deferred_look(dirfd, path, flags, &looked);
    if (status == 0)
        attrs_to_statx(&looked, stx);
    if (status != GOES_ON)
        return (int)with_errno(status);
    if (statx_stored(dirfd, path, flags, mask, stx) < 0)
        return -1;
    attrs_from_statx(stx, &attrs);
    if (!stx->rdev_major && deferred_adjust(&looked, &attrs))
        attrs_to_statx(&attrs, stx);
    return 0;
}

/* The result of a call of the access family, for which the real `call` is made if need be. */
#define ACCESS(fd, name, mode, at_flags, call)                                                     \
    __extension__({                                                                                \
        struct lookup lookup = {.dirfd = (fd), .path = (name), .flags = (at_flags)};               \
        int early = deferred_access(fd, name, mode, at_flags);                                     \
        int status = early == GOES_ON ? lookup_begin_access(&lookup, mode) : early;                \
        early != GOES_ON || status < 0 || lookup.answer ? (int)with_errno(status)                  \
                                                        : without_attrs(&lookup, call);            \
    })

WRAPPER(int, faccessat, int dirfd, const char *path, int mode, int flags)
{
    return ACCESS(dirfd, path, mode, flags, NEXT(faccessat)(dirfd, path, mode, flags));
}

WRAPPER(int, access, const char *path, int mode)
{
    return ACCESS(AT_FDCWD, path, mode, 0,
                  PASS(access, (path, mode), SYS(SYS_faccessat, AT_FDCWD, path, mode)));
}

WRAPPER(int, euidaccess, const char *path, int mode)
{
    return ACCESS(AT_FDCWD, path, mode, 0, NEXT(euidaccess)(path, mode));
}
ALIAS(eaccess, euidaccess);
