/* Calls that open, look up and change names. */
#include "meter/timing.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

enum { TMPFILE_BIT = 020000000 };

static int opened(usec_t began, int dirfd, const char *path, int flags, int fd)
{
    timing_forget(fd);
    timed_path(flags & O_CREAT && flags & (O_TRUNC | O_EXCL) ? ACT_CHANGE : ACT_OPEN, began, dirfd,
               path, fd < 0 || flags & O_DIRECTORY);
    return fd;
}

static mode_t mode_in(int flags, va_list rest)
{
    return flags & (O_CREAT | TMPFILE_BIT) ? va_arg(rest, mode_t) : 0;
}

WRAPPER(int, openat, int dirfd, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_in(flags, rest);
    va_end(rest);
    usec_t began = timing_begin();
    int fd = PASS(openat, (dirfd, path, flags, mode), SYS(SYS_openat, dirfd, path, flags, mode));
    return opened(began, dirfd, path, flags, fd);
}
ALIAS(openat64, openat);

WRAPPER(int, open, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_in(flags, rest);
    va_end(rest);
    usec_t began = timing_begin();
    int fd = PASS(open, (path, flags, mode), SYS(SYS_openat, AT_FDCWD, path, flags, mode));
    return opened(began, AT_FDCWD, path, flags, fd);
}
ALIAS(open64, open);

WRAPPER(int, __open_2, const char *path, int flags)
{
    usec_t began = timing_begin();
    return opened(began, AT_FDCWD, path, flags, NEXT(__open_2)(path, flags));
}
ALIAS(__open64_2, __open_2);

WRAPPER(int, __openat_2, int dirfd, const char *path, int flags)
{
    usec_t began = timing_begin();
    return opened(began, dirfd, path, flags, NEXT(__openat_2)(dirfd, path, flags));
}
ALIAS(__openat64_2, __openat_2);

WRAPPER(FILE *, fopen, const char *path, const char *mode)
{
    usec_t began = timing_begin();
    FILE *stream = NEXT(fopen)(path, mode);
    (void)opened(began, AT_FDCWD, path, *mode == 'w' ? O_CREAT | O_TRUNC : 0,
                 stream ? stream->_fileno : -1);
    return stream;
}
ALIAS(fopen64, fopen);

WRAPPER(void *, opendir, const char *path)
{
    usec_t began = timing_begin();
    void *dir = NEXT(opendir)(path);
    timed_path(ACT_LOOKUP, began, AT_FDCWD, path, true);
    return dir;
}

static int looked_up(usec_t began, int dirfd, const char *path, const struct stat *st, int status)
{
    timed_path(ACT_LOOKUP, began, dirfd, path, status < 0 || (st && S_ISDIR(st->st_mode)));
    return status;
}

/* Each glibc has either a function or its twin with a layout number, and the kernel serves the
 * other. `dirfd` and `flags` are those of the same call as newfstatat. */
#define LOOKUP(name, parameters, arguments, dirfd, flags)                                          \
    WRAPPER(int, name, EXPAND parameters)                                                          \
    {                                                                                              \
        usec_t began = timing_begin();                                                             \
        return looked_up(began, dirfd, path, st,                                                   \
                         PASS(name, arguments, SYS(SYS_newfstatat, dirfd, path, st, flags)));      \
    }                                                                                              \
    ALIAS(name##64, name)
#define EXPAND(...) __VA_ARGS__

LOOKUP(stat, (const char *path, struct stat *st), (path, st), AT_FDCWD, 0);
LOOKUP(lstat, (const char *path, struct stat *st), (path, st), AT_FDCWD, AT_SYMLINK_NOFOLLOW);
LOOKUP(fstatat, (int dirfd, const char *path, struct stat *st, int flags), (dirfd, path, st, flags),
       dirfd, flags);
LOOKUP(__xstat, (int layout, const char *path, struct stat *st), (layout, path, st), AT_FDCWD, 0);
LOOKUP(__lxstat, (int layout, const char *path, struct stat *st), (layout, path, st), AT_FDCWD,
       AT_SYMLINK_NOFOLLOW);
LOOKUP(__fxstatat, (int layout, int dirfd, const char *path, struct stat *st, int flags),
       (layout, dirfd, path, st, flags), dirfd, flags);

WRAPPER(int, fstat, int fd, struct stat *st)
{
    usec_t began = timing_begin();
    return looked_up(began, fd, NULL, st, PASS(fstat, (fd, st), SYS(SYS_fstat, fd, st)));
}
ALIAS(fstat64, fstat);

WRAPPER(int, __fxstat, int layout, int fd, struct stat *st)
{
    usec_t began = timing_begin();
    return looked_up(began, fd, NULL, st, PASS(__fxstat, (layout, fd, st), SYS(SYS_fstat, fd, st)));
}
ALIAS(__fxstat64, __fxstat);

WRAPPER(int, statx, int dirfd, const char *path, int flags, unsigned mask, void *out)
{
    usec_t began = timing_begin();
    int status =
        PASS(statx, (dirfd, path, flags, mask, out), SYS(NR_STATX, dirfd, path, flags, mask, out));
    return looked_up(began, dirfd, path, NULL, status);
}

WRAPPER(int, access, const char *path, int mode)
{
    usec_t began = timing_begin();
    int status = PASS(access, (path, mode), SYS(SYS_faccessat, AT_FDCWD, path, mode));
    return looked_up(began, AT_FDCWD, path, NULL, status);
}

#define CHANGE(name, parameters, arguments, dirfd)                                                 \
    WRAPPER(int, name, EXPAND parameters)                                                          \
    {                                                                                              \
        usec_t began = timing_begin();                                                             \
        int status = NEXT(name) arguments; /* NOLINT(bugprone-macro-parentheses) */                \
        timed_path(ACT_CHANGE, began, dirfd, path, status < 0);                                    \
        return status;                                                                             \
    }

CHANGE(mkdir, (const char *path, mode_t mode), (path, mode), AT_FDCWD)
CHANGE(mkdirat, (int dirfd, const char *path, mode_t mode), (dirfd, path, mode), dirfd)
CHANGE(rmdir, (const char *path), (path), AT_FDCWD)
CHANGE(unlink, (const char *path), (path), AT_FDCWD)
CHANGE(unlinkat, (int dirfd, const char *path, int flags), (dirfd, path, flags), dirfd)
CHANGE(link, (const char *from, const char *path), (from, path), AT_FDCWD)
CHANGE(rename, (const char *from, const char *path), (from, path), AT_FDCWD)
CHANGE(renameat, (int from_dir, const char *from, int dirfd, const char *path),
       (from_dir, from, dirfd, path), dirfd)
