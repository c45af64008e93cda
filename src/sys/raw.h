/* System calls without libc. They fail with a negative errno and leave `errno` alone. They are no
 * cancellation points, pass no wrapper, and work before the process has finished starting. */
#pragma once

#include "sys/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#ifdef __SANITIZE_THREAD__
void __sanitizer_syscall_pre_impl_close(long fd); /* gcc has no header for it */
#endif

#if defined(__x86_64__)

#define NR_STATX 332
#define NR_RENAMEAT2 316
#define NR_EXECVEAT 322
#define NR_COPY_FILE_RANGE 326
#define NR_PREADV2 327
#define NR_PWRITEV2 328

__attribute__((always_inline)) static inline long sys6(long number, long a, long b, long c, long d,
                                                       long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

#elif defined(__aarch64__)

#define NR_STATX 291
#define NR_RENAMEAT2 276
#define NR_EXECVEAT 281
#define NR_COPY_FILE_RANGE 285
#define NR_PREADV2 286
#define NR_PWRITEV2 287

__attribute__((always_inline)) static inline long sys6(long number, long a, long b, long c, long d,
                                                       long e, long f)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

#else
#error "hither supports x86-64 and aarch64"
#endif

/* Newer than the headers of the oldest glibc that we support, and the same on every machine. */
#define NR_IO_URING_SETUP 425
#define NR_PIDFD_OPEN 434
#define NR_CLONE3 435
#define NR_CLOSE_RANGE 436
#define NR_OPENAT2 437
#define NR_FACCESSAT2 439
#define NR_EPOLL_PWAIT2 441
#define NR_PROCESS_MRELEASE 448
#define NR_FCHMODAT2 452

/* SYS(number, up to six arguments) */
#define SYS(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(number, a, b, c, d, e, f, ...)                                                  \
    sys6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline int sys_open(const char *path, int flags)
{
    return (int)SYS(SYS_openat, AT_FDCWD, path, flags);
}

/* The size that `ulimit -f` lets a file have, or 0 if that cannot be found out. A write past it
 * would raise a signal in the job. */
static inline uint64_t sys_file_size_limit(void)
{
    struct rlimit limit = {0};
    return SYS(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 ? limit.rlim_cur : 0;
}

static inline void sys_close(int fd)
{
#ifdef __SANITIZE_THREAD__
    /* Otherwise the next use of the number would seem to race with this one. */
    __sanitizer_syscall_pre_impl_close(fd);
#endif
    (void)SYS(SYS_close, fd);
}

/* Makes `fd` a duplicate of `source`, and keeps its close-on-exec flag. */
static inline int sys_replace_fd(int fd, int source)
{
    return (int)SYS(SYS_dup3, source, fd, SYS(SYS_fcntl, fd, F_GETFD) ? O_CLOEXEC : 0);
}

/* Sets the thread's signal mask, which has a bit for each signal, and returns the old one. */
static inline uint64_t sys_set_signal_mask(uint64_t mask)
{
    uint64_t old = 0;
    (void)SYS(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
    return old;
}

/* What the kernel adds to every descriptor's flags; glibc's O_LARGEFILE is 0 on 64 bits. */
#if defined(__aarch64__)
enum { KERNEL_LARGEFILE = 0400000 };
#else
enum { KERNEL_LARGEFILE = 0100000 };
#endif

enum { OFD_GETLK = 36, OFD_SETLKW = 38 }; /* old headers lack the F_OFD_ commands */

/* Whether a command of fcntl is about a record lock. */
static inline bool is_lock_command(int command)
{
    return command == F_GETLK || command == F_SETLK || command == F_SETLKW ||
           (command >= OFD_GETLK && command <= OFD_SETLKW);
}

struct fd_link {
    char text[32];
};

/* The link in /proc that leads to the file that `fd` is on, even if that has been renamed. */
static inline struct fd_link fd_link(int fd)
{
    struct fd_link link = {"/proc/self/fd/"};
    (void)put_decimal(link.text + sizeof "/proc/self/fd", (unsigned)fd);
    return link;
}
