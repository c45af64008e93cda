#include "why/sample_syscalls.h"

#include "node/kernel.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>

enum { NONE = NO_ARGUMENT };

/* clang-format off */
#define ON_FD(call, activity)   {call, {activity, 0, NONE, NONE, NONE, NONE}}
#define ON_PATH(call, activity) {call, {activity, NONE, 0, NONE, NONE, NONE}}
#define ON_AT(call, activity)   {call, {activity, 0, 1, NONE, NONE, NONE}}
#define READ(call, offset, size) {call, {ACT_READ_SMALL, 0, NONE, offset, size, NONE}}
#define COPY(call, from, to)    {call, {ACT_READ_STREAM, from, NONE, NONE, NONE, to}}

static const struct {
    long number;
    struct call_info info;
} calls[] = {
    READ(SYS_read, NONE, 2), READ(SYS_pread64, 3, 2), READ(SYS_readv, NONE, NONE),
    READ(SYS_preadv, 3, NONE), READ(NR_PREADV2, 3, NONE), READ(SYS_readahead, 1, 2),
    COPY(SYS_sendfile, 1, 0), COPY(NR_COPY_FILE_RANGE, 0, 2), COPY(SYS_splice, 0, 2),

    ON_FD(SYS_write, ACT_WRITE), ON_FD(SYS_pwrite64, ACT_WRITE), ON_FD(SYS_writev, ACT_WRITE),
    ON_FD(SYS_pwritev, ACT_WRITE), ON_FD(NR_PWRITEV2, ACT_WRITE), ON_FD(SYS_fallocate, ACT_WRITE),

    ON_FD(SYS_fsync, ACT_SYNC), ON_FD(SYS_fdatasync, ACT_SYNC), ON_FD(SYS_syncfs, ACT_SYNC),
    ON_FD(SYS_sync_file_range, ACT_SYNC),
    {SYS_sync, {ACT_SYNC, NONE, NONE, NONE, NONE, NONE}},
    {SYS_msync, {ACT_SYNC, NONE, NONE, NONE, NONE, NONE}},

    ON_FD(SYS_flock, ACT_LOCK), ON_FD(SYS_fcntl, ACT_LOCK), ON_FD(SYS_close, ACT_CLOSE),
    {SYS_mmap, {ACT_FAULT, 4, NONE, NONE, NONE, NONE}},

    ON_AT(SYS_openat, ACT_OPEN), ON_AT(NR_OPENAT2, ACT_OPEN), ON_PATH(SYS_execve, ACT_OPEN),
    ON_AT(NR_EXECVEAT, ACT_OPEN),

    ON_AT(SYS_newfstatat, ACT_LOOKUP), ON_AT(NR_STATX, ACT_LOOKUP), ON_FD(SYS_fstat, ACT_LOOKUP),
    ON_AT(SYS_faccessat, ACT_LOOKUP), ON_AT(NR_FACCESSAT2, ACT_LOOKUP),
    ON_AT(SYS_readlinkat, ACT_LOOKUP), ON_FD(SYS_getdents64, ACT_LIST),
    ON_FD(SYS_lseek, ACT_LOOKUP), ON_PATH(SYS_chdir, ACT_LOOKUP), ON_PATH(SYS_statfs, ACT_LOOKUP),
    ON_FD(SYS_fstatfs, ACT_LOOKUP), ON_PATH(SYS_getxattr, ACT_LOOKUP),
    ON_PATH(SYS_lgetxattr, ACT_LOOKUP), ON_FD(SYS_fgetxattr, ACT_LOOKUP),
    ON_PATH(SYS_listxattr, ACT_LOOKUP), ON_PATH(SYS_llistxattr, ACT_LOOKUP),
    ON_FD(SYS_flistxattr, ACT_LOOKUP),

    ON_AT(SYS_mkdirat, ACT_CHANGE), ON_AT(SYS_unlinkat, ACT_CHANGE), ON_AT(SYS_linkat, ACT_CHANGE),
    ON_AT(SYS_renameat, ACT_CHANGE), ON_AT(NR_RENAMEAT2, ACT_CHANGE),
    ON_AT(SYS_mknodat, ACT_CHANGE), ON_AT(SYS_fchmodat, ACT_CHANGE),
    ON_AT(NR_FCHMODAT2, ACT_CHANGE), ON_AT(SYS_fchownat, ACT_CHANGE),
    ON_AT(SYS_utimensat, ACT_CHANGE), ON_FD(SYS_fchmod, ACT_CHANGE), ON_FD(SYS_fchown, ACT_CHANGE),
    ON_FD(SYS_ftruncate, ACT_CHANGE), ON_PATH(SYS_truncate, ACT_CHANGE),
    ON_PATH(SYS_setxattr, ACT_CHANGE), ON_PATH(SYS_lsetxattr, ACT_CHANGE),
    ON_FD(SYS_fsetxattr, ACT_CHANGE), {SYS_symlinkat, {ACT_CHANGE, 1, 2, NONE, NONE, NONE}},

#ifdef SYS_open /* aarch64 has only the forms above */
    ON_PATH(SYS_open, ACT_OPEN), ON_PATH(SYS_stat, ACT_LOOKUP), ON_PATH(SYS_lstat, ACT_LOOKUP),
    ON_PATH(SYS_access, ACT_LOOKUP), ON_PATH(SYS_readlink, ACT_LOOKUP),
    ON_FD(SYS_getdents, ACT_LIST), ON_PATH(SYS_creat, ACT_CHANGE), ON_PATH(SYS_mkdir, ACT_CHANGE),
    ON_PATH(SYS_rmdir, ACT_CHANGE), ON_PATH(SYS_unlink, ACT_CHANGE), ON_PATH(SYS_link, ACT_CHANGE),
    ON_PATH(SYS_rename, ACT_CHANGE), ON_PATH(SYS_chmod, ACT_CHANGE), ON_PATH(SYS_chown, ACT_CHANGE),
    ON_PATH(SYS_lchown, ACT_CHANGE), ON_PATH(SYS_utime, ACT_CHANGE),
    ON_PATH(SYS_utimes, ACT_CHANGE), {SYS_symlink, {ACT_CHANGE, NONE, 1, NONE, NONE, NONE}},
#endif
};
/* clang-format on */

int system_call_parse(const char *text, struct system_call *out)
{
    char *at;
    *out = (struct system_call){.number = strtol(text, &at, 10)};
    if (at == text)
        return -EINVAL;
    if (out->number < 0)
        return 0;
    for (size_t i = 0; i < sizeof out->arguments / sizeof *out->arguments; i++)
        out->arguments[i] = strtoull(at, &at, 16);
    /* The stack pointer comes next. That of a 32-bit program lies below 4 GiB. */
    uint64_t stack = strtoull(at, &at, 16);
    out->address = strtoull(at, NULL, 16);
    return stack > UINT32_MAX ? 0 : -EINVAL;
}

/* Whether an open creates a file, by the same test that the meter uses. */
static bool creates(const struct system_call *call, const struct call_info *info)
{
    uint64_t flags = call->arguments[info->path + 1];
    bool has_flags =
        call->number != NR_OPENAT2 && call->number != SYS_execve && call->number != NR_EXECVEAT;
    return has_flags && flags & O_CREAT && flags & (O_TRUNC | O_EXCL);
}

struct call_info system_call_info(const struct system_call *call)
{
    struct call_info info = {ACT_OTHER, NONE, NONE, NONE, NONE, NONE};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (calls[i].number == call->number)
            info = calls[i].info;
    if (call->number == SYS_fcntl && !is_lock_command((int)call->arguments[1]))
        info.activity = ACT_OTHER;
    if (info.activity == ACT_OPEN && creates(call, &info))
        info.activity = ACT_CHANGE;
    return info;
}

/* That is a shared FUTEX_WAIT with a timeout. libc's own waits are private to a process, or use
 * FUTEX_WAIT_BITSET. */
bool system_call_awaits_helper(const struct system_call *call)
{
    return call->number == SYS_futex && (uint32_t)call->arguments[1] == FUTEX_WAIT &&
           call->arguments[3];
}

bool system_call_sleeps(const struct system_call *call)
{
#ifdef SYS_select
    if (call->number == SYS_select)
        return !call->arguments[0];
#endif
    return call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep ||
           (call->number == SYS_pselect6 && !call->arguments[0]);
}

enum idleness system_call_idleness(const struct system_call *call)
{
    if (system_call_sleeps(call) || call->number == SYS_ioctl)
        return IDLE_ALONE;
    return call->number == SYS_futex && !call->arguments[3] ? IDLE_PARKED : IDLE_FOR_OTHERS;
}

uint64_t system_call_deadline(const struct system_call *call, clockid_t *clock)
{
    int operation = (int)call->arguments[1];
    *clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    bool waits = call->number == SYS_futex && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    return waits ? call->arguments[3] : 0;
}

/* Only parts of the functions' names are matched, since the names change between kernels. The first
 * match counts. */
static const struct {
    enum wchan wchan;
    const char *const *parts;
} wchans[] = {
    {WCHAN_PIPE, (const char *const[]){"pipe_", "fifo_", "wait_for_partner", NULL}},
    {WCHAN_IDLE,
     (const char *const[]){"futex",      "nanosleep",   "do_wait",      "kernel_wait", "poll",
                           "select",     "sigsuspend",  "sigtimedwait", "signal",      "pause",
                           "ptrace",     "unix_",       "sk_wait",      "skb_wait",    "inet_",
                           "wait_woken", "tty_",        "eventfd",      "_clone",      "do_fork",
                           "dev_read",   "dev_do_read", "do_exit",      NULL}},
    {WCHAN_LOCK, (const char *const[]){"setlk", "flock", "locks_lock", "nlmclnt", NULL}},
    {WCHAN_PAGE, (const char *const[]){"folio_", "on_page", "lock_page", "filemap_", NULL}},
    {WCHAN_SERVER,
     (const char *const[]){"request_wait_answer", "fuse_", "rpc_", "nfs", "ceph_", "ptlrpc",
                           "cl_sync_io", "osc_", "ldlm_", "cxi", "wait_for_response", "p9_", NULL}},
};

enum wchan wchan_of(pid_t pid, pid_t tid)
{
    char name[128];
    (void)kernel_read(name, sizeof name, "/proc/%d/task/%d/wchan", pid, tid);
    for (size_t i = 0; i < sizeof wchans / sizeof *wchans; i++)
        for (const char *const *part = wchans[i].parts; *part; part++)
            if (strstr(name, *part))
                return wchans[i].wchan;
    return WCHAN_UNKNOWN;
}
