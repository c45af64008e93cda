/* Calls that open, look up and change names. */
#include "meter/timing.h"

#include <stdio.h>
#include <sys/stat.h>

static void timed_open(usec_t began, int dirfd, const char *path, int flags, int fd)
{
    timing_forget(fd);
    timed_path(flags & O_CREAT && flags & (O_TRUNC | O_EXCL) ? ACT_CHANGE : ACT_OPEN, began, dirfd,
               path, fd < 0 || flags & O_DIRECTORY);
}

WRAPPER(int, openat, int dirfd, const char *path, int flags, ...)
{
    mode_t mode = needs_mode(flags) ? ARGUMENT_AFTER(flags, mode_t) : 0;
    usec_t began = timing_begin();
    int fd = PASS(openat, (dirfd, path, flags, mode), SYS(SYS_openat, dirfd, path, flags, mode));
    timed_open(began, dirfd, path, flags, fd);
    return fd;
}
ALIAS(openat64, openat);

WRAPPER(int, open, const char *path, int flags, ...)
{
    mode_t mode = needs_mode(flags) ? ARGUMENT_AFTER(flags, mode_t) : 0;
    usec_t began = timing_begin();
    int fd = PASS(open, (path, flags, mode), SYS(SYS_openat, AT_FDCWD, path, flags, mode));
    timed_open(began, AT_FDCWD, path, flags, fd);
    return fd;
}
ALIAS(open64, open);

TIMED(int, __open_2, (const char *path, int flags), NEXT(__open_2)(path, flags),
      timed_open(began, AT_FDCWD, path, flags, result))
TIMED(int, __openat_2, (int dirfd, const char *path, int flags),
      NEXT(__openat_2)(dirfd, path, flags), timed_open(began, dirfd, path, flags, result))
TIMED(FILE *, fopen, (const char *path, const char *mode), NEXT(fopen)(path, mode),
      timed_open(began, AT_FDCWD, path, *mode == 'w' ? O_CREAT | O_TRUNC : 0,
                 result ? result->_fileno : -1))
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
ALIAS(fopen64, fopen);

static void timed_lookup(usec_t began, int dirfd, const char *path, const struct stat *st,
                         int status)
{
    timed_path(ACT_LOOKUP, began, dirfd, path, status < 0 || (st && S_ISDIR(st->st_mode)));
}

/* Each glibc has either a function or its twin with a layout number, and the kernel serves the
 * other. `dirfd` and `flags` are those of the same call as newfstatat. */
#define LOOKUP(name, parameters, arguments, dirfd, flags)                                          \
    TIMED(int, name, parameters,                                                                   \
          PASS(name, arguments, SYS(SYS_newfstatat, dirfd, path, st, flags)),                      \
          timed_lookup(began, dirfd, path, st, result))                                            \
    ALIAS(name##64, name)

LOOKUP(stat, (const char *path, struct stat *st), (path, st), AT_FDCWD, 0);
LOOKUP(lstat, (const char *path, struct stat *st), (path, st), AT_FDCWD, AT_SYMLINK_NOFOLLOW);
LOOKUP(fstatat, (int dirfd, const char *path, struct stat *st, int flags), (dirfd, path, st, flags),
       dirfd, flags);
LOOKUP(__xstat, (int layout, const char *path, struct stat *st), (layout, path, st), AT_FDCWD, 0);
LOOKUP(__lxstat, (int layout, const char *path, struct stat *st), (layout, path, st), AT_FDCWD,
       AT_SYMLINK_NOFOLLOW);
LOOKUP(__fxstatat, (int layout, int dirfd, const char *path, struct stat *st, int flags),
       (layout, dirfd, path, st, flags), dirfd, flags);

TIMED(int, fstat, (int fd, struct stat *st), PASS(fstat, (fd, st), SYS(SYS_fstat, fd, st)),
      timed_lookup(began, fd, NULL, st, result))
TIMED(int, __fxstat, (int layout, int fd, struct stat *st),
      PASS(__fxstat, (layout, fd, st), SYS(SYS_fstat, fd, st)),
      timed_lookup(began, fd, NULL, st, result))
ALIAS(fstat64, fstat);
ALIAS(__fxstat64, __fxstat);

TIMED(int, statx, (int dirfd, const char *path, int flags, unsigned mask, void *out),
      PASS(statx, (dirfd, path, flags, mask, out), SYS(NR_STATX, dirfd, path, flags, mask, out)),
      timed_lookup(began, dirfd, path, NULL, result))
TIMED(int, access, (const char *path, int mode),
      PASS(access, (path, mode), SYS(SYS_faccessat, AT_FDCWD, path, mode)),
      timed_lookup(began, AT_FDCWD, path, NULL, result))
TIMED(void *, opendir, (const char *path), NEXT(opendir)(path),
      timed_path(ACT_LOOKUP, began, AT_FDCWD, path, true))

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own
#define CHANGE(name, parameters, arguments, dirfd)                                                 \
    TIMED(int, name, parameters, NEXT(name) arguments,                                             \
          timed_path(ACT_CHANGE, began, dirfd, path, result < 0))
// NOLINTEND(bugprone-macro-parentheses)

CHANGE(mkdir, (const char *path, mode_t mode), (path, mode), AT_FDCWD)
CHANGE(mkdirat, (int dirfd, const char *path, mode_t mode), (dirfd, path, mode), dirfd)
CHANGE(rmdir, (const char *path), (path), AT_FDCWD)
CHANGE(unlink, (const char *path), (path), AT_FDCWD)
CHANGE(unlinkat, (int dirfd, const char *path, int flags), (dirfd, path, flags), dirfd)
CHANGE(link, (const char *from, const char *path), (from, path), AT_FDCWD)
CHANGE(rename, (const char *from, const char *path), (from, path), AT_FDCWD)
CHANGE(renameat, (int from_dir, const char *from, int dirfd, const char *path),
       (from_dir, from, dirfd, path), dirfd)
