/* syscall(), by which libuv, Rust and others reach calls that glibc was late to offer. Those that
 * have a wrapper are sent to it; the rest are made as they are. */
#include "client/bypass.h"
#include "client/deferred.h"
#include "client/external.h"
#include "client/lifecycle.h"
#include "client/open.h"
#include "client/pending_fds.h"
#include "client/reopen.h"
#include "client/revert.h"
#include "client/writers.h"
#include "preload/wrap.h"

#include <stdarg.h>
#include <stdint.h>

#if defined(__x86_64__)
enum { NR_SECCOMP = 317 };
#else
enum { NR_SECCOMP = 277 };
#endif
enum { NR_LANDLOCK_RESTRICT_SELF = 446, SECCOMP_SET_FILTER = 1 };

/* The wrappers, as the kernel sees their arguments: each in a register of its own. */
#define ROUTES(X)                                                                                  \
    X(SYS_read, read, long)                                                                        \
    X(SYS_pread64, pread, long)                                                                    \
    X(SYS_readv, readv, long)                                                                      \
    X(SYS_lseek, lseek, long)                                                                      \
    X(SYS_write, write, long)                                                                      \
    X(SYS_pwrite64, pwrite, long)                                                                  \
    X(SYS_ftruncate, ftruncate, int)                                                               \
    X(SYS_truncate, truncate, int)                                                                 \
    X(SYS_close, close, int)                                                                       \
    X(NR_CLOSE_RANGE, close_range, int)                                                            \
    X(SYS_dup, dup, int)                                                                           \
    X(SYS_dup3, dup3, int)                                                                         \
    X(SYS_fcntl, fcntl, int)                                                                       \
    X(SYS_flock, flock, int)                                                                       \
    X(SYS_fstat, fstat, int)                                                                       \
    X(SYS_newfstatat, fstatat, int)                                                                \
    X(NR_STATX, statx, int)                                                                        \
    X(SYS_sendfile, sendfile, long)                                                                \
    X(NR_COPY_FILE_RANGE, copy_file_range, long)                                                   \
    X(SYS_unlinkat, unlinkat, int)                                                                 \
    X(SYS_linkat, linkat, int)                                                                     \
    X(SYS_renameat, renameat, int)                                                                 \
    X(NR_RENAMEAT2, renameat2, int)                                                                \
    X(SYS_fchmod, fchmod, int)                                                                     \
    X(SYS_fchownat, fchownat, int)                                                                 \
    X(SYS_getdents64, getdents64, long)                                                            \
    X(SYS_mkdirat, mkdirat, int)                                                                   \
    X(SYS_symlinkat, symlinkat, int)                                                               \
    X(SYS_pipe2, pipe2, int)                                                                       \
    X(SYS_epoll_ctl, epoll_ctl, int)                                                               \
    X(SYS_accept4, accept4, int)                                                                   \
    X(SYS_recvfrom, recvfrom, long)                                                                \
    X(SYS_recvmsg, recvmsg, long)                                                                  \
    X(SYS_recvmmsg, recvmmsg, int)                                                                 \
    X(SYS_writev, writev, long)                                                                    \
    X(SYS_sendto, sendto, long)                                                                    \
    X(SYS_sendmsg, sendmsg, long)                                                                  \
    X(SYS_fsync, fsync, int)                                                                       \
    X(SYS_fdatasync, fdatasync, int)                                                               \
    X(SYS_syncfs, syncfs, int)                                                                     \
    X(SYS_umask, umask, int)                                                                       \
    X(SYS_nanosleep, nanosleep, int)                                                               \
    LEGACY_ROUTES(X)

#if defined(__x86_64__)
#define LEGACY_ROUTES(X)                                                                           \
    X(SYS_dup2, dup2, int)                                                                         \
    X(SYS_unlink, unlink, int)                                                                     \
    X(SYS_mkdir, mkdir, int)                                                                       \
    X(SYS_rmdir, rmdir, int)                                                                       \
    X(SYS_link, link, int)                                                                         \
    X(SYS_symlink, symlink, int)                                                                   \
    X(SYS_rename, rename, int)                                                                     \
    X(SYS_chmod, chmod, int)
#else
#define LEGACY_ROUTES(X)
#endif

#define DECLARE_ROUTE(number, name, type)                                                          \
    type route_##name(long, long, long, long, long, long) __asm__(#name);
ROUTES(DECLARE_ROUTE)

/* A program that opens this way will read and close this way, so it only gets originals. */
static long open_raw(long number, const long a[static 6], int dirfd, long path, long flags)
{
    DEFER(direct_open(dirfd, (const char *)path, number == NR_OPENAT2 ? O_RDWR : (int)flags));
    revert_if_named((const char *)path);
    int fd = (int)SYS(number, a[0], a[1], a[2], a[3]);
    if (fd >= 0 && number == NR_OPENAT2)
        flags = (long)*(const uint64_t *)a[2];
    note_opened(dirfd, (const char *)path, (int)flags, fd);
    return with_errno(fd);
}

/* These calls wait or look at files, and have no route to a wrapper that could look closer. */
static bool may_bring_input(long number)
{
    switch (number) {
#if defined(__x86_64__)
    case SYS_poll:
    case SYS_select:
    case SYS_epoll_wait:
    case SYS_getdents:
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
#endif
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_epoll_pwait:
    case NR_EPOLL_PWAIT2:
    case SYS_clock_nanosleep:
    case SYS_rt_sigtimedwait:
    case SYS_faccessat:
    case NR_FACCESSAT2:
    case SYS_preadv:
    case NR_PREADV2:
    case SYS_splice:
    case SYS_io_getevents:
        return true;
    default:
        return false;
    }
}

/* These calls need a file to be on the storage, and have no route to a wrapper that knows which. */
static bool uses_files(long number)
{
    static const long numbers[] = {
#if defined(__x86_64__)
        SYS_stat,
        SYS_lstat,
        SYS_access,
        SYS_getdents,
        SYS_readlink,
        SYS_chown,
#endif
        SYS_faccessat,
        NR_FACCESSAT2,
        SYS_readlinkat,
        SYS_utimensat,
        SYS_fchmodat,
        NR_FCHMODAT2,
        SYS_fchown,
        SYS_fallocate,
        SYS_pwritev,
        NR_PWRITEV2,
        SYS_chdir,
        SYS_mknodat,
        SYS_execve,
        NR_EXECVEAT,
        SYS_io_submit
    };
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

static long dispatch(long number, const long a[static 6])
{
    switch (number) {
#define ROUTE(number, name, type)                                                                  \
    case number:                                                                                   \
        return route_##name(a[0], a[1], a[2], a[3], a[4], a[5]);
        ROUTES(ROUTE)
#if defined(__x86_64__)
    case SYS_open:
        return open_raw(number, a, AT_FDCWD, a[0], a[1]);
    case SYS_creat:
        return open_raw(number, a, AT_FDCWD, a[0], O_WRONLY | O_CREAT | O_TRUNC);
#endif
    case SYS_openat:
    case NR_OPENAT2:
        return open_raw(number, a, (int)a[0], a[1], a[2]);
    case NR_SECCOMP:
        if (a[0] == 0 || (a[0] == SECCOMP_SET_FILTER && a[2]))
            lifecycle_withdraw();
        break;
    case SYS_capset:
    case NR_LANDLOCK_RESTRICT_SELF:
        lifecycle_stop_serving();
        break;
#if defined(__x86_64__)
    case SYS_fork:
#endif
    case SYS_clone:
    case NR_CLONE3:
        reopen_note_child();
        writers_escape();
        break;
    case NR_IO_URING_SETUP:
        bypass_begin();
        break;
    default:
        break;
    }
    if (uses_files(number) && has_pending()) {
        (void)drain_all(DRAIN_DIRECT_CALL);
        (void)pending_fds_revert_all();
    }
    long result = sys6(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (may_bring_input(number))
        note_external_input();
    return with_errno(result);
}

/* Like glibc's, this reads six arguments however many there are. */
__attribute__((no_sanitize_address)) STAND_IN(long, syscall, long number, ...)
{
    long a[6];
    va_list rest;
    va_start(rest, number);
    for (size_t i = 0; i < 6; i++)
        a[i] = va_arg(rest, long);
    va_end(rest);
    if (!has_joined())
        return with_errno(sys6(number, a[0], a[1], a[2], a[3], a[4], a[5]));
    return dispatch(number, a);
}

/* glibc has this from 2.43 on. */
STAND_IN(int, openat2, int dirfd, const char *path, const void *how, size_t size)
{
    return (int)wrap_syscall(NR_OPENAT2, dirfd, path, how, size, 0, 0);
}
