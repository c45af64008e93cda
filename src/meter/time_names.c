/* Calls that open, look up and change names. */
#include "meter/descriptors.h"
#include "meter/files.h"
#include "meter/timing.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

static void timed_file_open(usec_t began, int dirfd, const char *path, int flags, int fd)
{
    timed_open(flags & O_CREAT && flags & (O_TRUNC | O_EXCL) ? ACT_CHANGE : ACT_OPEN, began, dirfd,
               path, flags, fd);
}

WRAPPER(int, openat, int dirfd, const char *path, int flags, ...)
{
    mode_t mode = needs_mode(flags) ? ARGUMENT_AFTER(flags, mode_t) : 0;
    usec_t began = timing_begin();
    int fd = PASS(openat, (dirfd, path, flags, mode), SYS(SYS_openat, dirfd, path, flags, mode));
    timed_file_open(began, dirfd, path, flags, fd);
    return fd;
}
ALIAS(openat64, openat);

WRAPPER(int, open, const char *path, int flags, ...)
{
    mode_t mode = needs_mode(flags) ? ARGUMENT_AFTER(flags, mode_t) : 0;
    usec_t began = timing_begin();
    int fd = PASS(open, (path, flags, mode), SYS(SYS_openat, AT_FDCWD, path, flags, mode));
    timed_file_open(began, AT_FDCWD, path, flags, fd);
    return fd;
}
ALIAS(open64, open);

TIMED(int, __open_2, (const char *path, int flags), NEXT(__open_2)(path, flags),
      timed_file_open(began, AT_FDCWD, path, flags, result))
TIMED(int, __openat_2, (int dirfd, const char *path, int flags),
      NEXT(__openat_2)(dirfd, path, flags), timed_file_open(began, dirfd, path, flags, result))
TIMED(FILE *, fopen, (const char *path, const char *mode), NEXT(fopen)(path, mode),
      timed_file_open(began, AT_FDCWD, path, *mode == 'w' ? O_CREAT | O_TRUNC : 0,
                      result ? result->_fileno : -1))
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
ALIAS(fopen64, fopen);

/* Each glibc has either a function or its twin with a layout number, and the kernel serves the
 * other. `dirfd` and `flags` are those of the same call as newfstatat. */
#define LOOKUP(name, parameters, arguments, dirfd, flags)                                          \
    TIMED(int, name, parameters,                                                                   \
          PASS(name, arguments, SYS(SYS_newfstatat, dirfd, path, st, flags)),                      \
          timed_path(ACT_LOOKUP, began, dirfd, path, result, st))                                  \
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
      timed_path(ACT_LOOKUP, began, fd, NULL, result, st))
TIMED(int, __fxstat, (int layout, int fd, struct stat *st),
      PASS(__fxstat, (layout, fd, st), SYS(SYS_fstat, fd, st)),
      timed_path(ACT_LOOKUP, began, fd, NULL, result, st))
ALIAS(fstat64, fstat);
ALIAS(__fxstat64, __fxstat);

TIMED(int, statx, (int dirfd, const char *path, int flags, unsigned mask, void *out),
      PASS(statx, (dirfd, path, flags, mask, out), SYS(NR_STATX, dirfd, path, flags, mask, out)),
      timed_path(ACT_LOOKUP, began, dirfd, path, result, NULL))
TIMED(int, access, (const char *path, int mode),
      PASS(access, (path, mode), SYS(SYS_faccessat, AT_FDCWD, path, mode)),
      timed_path(ACT_LOOKUP, began, AT_FDCWD, path, result, NULL))

/* Only the start of a listing is counted. A clock around each readdir would cost too much, so the
 * time is left to the sampler. */
TIMED(DIR *, opendir, (const char *path), NEXT(opendir)(path),
      timed_open(ACT_LIST, began, AT_FDCWD, path, 0, result ? dirfd(result) : -1))
TIMED(DIR *, fdopendir, (int fd), NEXT(fdopendir)(fd),
      timed_open(ACT_LIST, began, fd, NULL, 0, result ? fd : -1))
FORWARD(descriptor_forget(dir ? dirfd(dir) : -1), int, closedir, (DIR * dir), (dir))

static void timed_mkdir(usec_t began, int dirfd, const char *path, int status)
{
    timed_path(ACT_CHANGE, began, dirfd, path, status, NULL);
    if (began && status == 0)
        file_note_made_dir(path);
}

TIMED(int, mkdir, (const char *path, mode_t mode), NEXT(mkdir)(path, mode),
      timed_mkdir(began, AT_FDCWD, path, result))
TIMED(int, mkdirat, (int dirfd, const char *path, mode_t mode), NEXT(mkdirat)(dirfd, path, mode),
      timed_mkdir(began, dirfd, path, result))

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own
#define CHANGE(name, parameters, arguments, dirfd)                                                 \
    TIMED(int, name, parameters, NEXT(name) arguments,                                             \
          timed_path(ACT_CHANGE, began, dirfd, path, result, NULL))
// NOLINTEND(bugprone-macro-parentheses)

CHANGE(rmdir, (const char *path), (path), AT_FDCWD)
CHANGE(unlink, (const char *path), (path), AT_FDCWD)
CHANGE(unlinkat, (int dirfd, const char *path, int flags), (dirfd, path, flags), dirfd)
CHANGE(link, (const char *from, const char *path), (from, path), AT_FDCWD)
CHANGE(rename, (const char *from, const char *path), (from, path), AT_FDCWD)
CHANGE(renameat, (int from_dir, const char *from, int dirfd, const char *path),
       (from_dir, from, dirfd, path), dirfd)
