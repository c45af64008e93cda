/* open and its kin. client/open.h decides. */
#include "client/copies.h"
#include "client/observations.h"
#include "client/open.h"
#include "preload/calls.h"
#include "preload/wrap.h"
#include "sys/cleanup.h"

#include <stdarg.h>
#include <stdlib.h>

enum { TMPFILE_BIT = 020000000 };

DECLARE(int, openat, int, const char *, int, ...);

static int open_original(int dirfd, const char *path, int flags, mode_t mode)
{
    return PASS(openat, (dirfd, path, flags, mode), SYS(SYS_openat, dirfd, path, flags, mode));
}

/* Returns the descriptor or a negative errno. Its buffer stays off the stack of the real call. */
__attribute__((noinline)) static int open_copy(struct opening *opening, struct file *file)
{
    char path[SHORT_PATH_MAX];
    cancellation_point();
    copy_path(file, path);
    AUTO_CLOSE int opened = sys_open(path, opening->flags);
    int status = opening_take_copy(opening, file, opened);
    return status < 0 ? status : take_fd(&opened);
}

int call_openat(int dirfd, const char *path, int flags, mode_t mode)
{
    if (!attached())
        return open_original(dirfd, path, flags, mode);
    struct opening opening;
    struct verdict verdict = decide_open(&opening, dirfd, path, flags);
    int copy = verdict.file ? open_copy(&opening, verdict.file) : -1;
    if (copy >= 0)
        return copy;
    int fd = open_original(dirfd, path, flags, mode);
    if (fd >= 0)
        opening_end(&opening, fd);
    else
        opening_failed(&opening, -errno);
    return fd;
}

static bool needs_mode(int flags)
{
    return flags & (O_CREAT | TMPFILE_BIT);
}

STAND_IN(int, openat, int dirfd, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = needs_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return call_openat(dirfd, path, flags, mode);
}
ALIAS(openat64, openat);

STAND_IN(int, open, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = needs_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return call_openat(AT_FDCWD, path, flags, mode);
}
ALIAS(open64, open);
ALIAS(__open, open);
ALIAS(__open64, open);

/* The fortified forms. A call that lacks its mode is glibc's to abort. */
WRAPPER(int, __openat_2, int dirfd, const char *path, int flags)
{
    return needs_mode(flags) ? NEXT(__openat_2)(dirfd, path, flags)
                             : call_openat(dirfd, path, flags, 0);
}
ALIAS(__openat64_2, __openat_2);

WRAPPER(int, __open_2, const char *path, int flags)
{
    return needs_mode(flags) ? NEXT(__open_2)(path, flags) : call_openat(AT_FDCWD, path, flags, 0);
}
ALIAS(__open64_2, __open_2);

STAND_IN(int, creat, const char *path, mode_t mode)
{
    return call_openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALIAS(creat64, creat);

int call_opened(int dirfd, const char *path, int flags, int fd)
{
    /* O_DIRECT stands for "leave this descriptor alone", so only its writing is noted. */
    if (!attached())
        return fd;
    struct opening opening = opening_undecided(dirfd, path, flags | O_DIRECT);
    if (fd >= 0)
        opening_end(&opening, fd);
    else
        opening_failed(&opening, -errno);
    return fd;
}

/* A temporary file may stay open, and be written again, long after it has come to rest. */
WRAPPER(int, mkostemps, char *pattern, int suffix, int flags)
{
    entry_change_begin(AT_FDCWD, pattern, false);
    return call_opened(AT_FDCWD, pattern, O_RDWR | O_CREAT,
                       NEXT(mkostemps)(pattern, suffix, flags));
}
ALIAS(mkostemps64, mkostemps);

STAND_IN(int, mkstemps, char *pattern, int suffix)
{
    return wrap_mkostemps(pattern, suffix, 0);
}
ALIAS(mkstemps64, mkstemps);

STAND_IN(int, mkostemp, char *pattern, int flags)
{
    return wrap_mkostemps(pattern, 0, flags);
}
ALIAS(mkostemp64, mkostemp);

STAND_IN(int, mkstemp, char *pattern)
{
    return wrap_mkostemps(pattern, 0, 0);
}
ALIAS(mkstemp64, mkstemp);
