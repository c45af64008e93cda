/* What it means that a thread is blocked in a certain system call, or in a certain function of the
 * kernel (its wait channel). */
#pragma once

#include "why/sample_threads.h"

#include <stdbool.h>
#include <sys/types.h>

enum { NO_ARGUMENT = -1 };

/* A call, as /proc shows it while a thread is blocked. */
struct system_call {
    long number; /* negative outside any call, as in a page fault */
    uint64_t arguments[6];
    uint64_t address; /* of the instruction that made it */
};

/* What a call does if its descriptor or path is on storage. The numbers are the indexes of its
 * arguments, or NO_ARGUMENT. */
struct call_info {
    enum activity activity; /* ACT_OTHER if it is no call on files; any read is ACT_READ_SMALL */
    int fd;                 /* the file, or the directory that `path` is relative to */
    int path;
    int offset, size; /* of a read */
    int target;       /* the descriptor that a copy goes to */
};

/* Reads the text of /proc/PID/syscall. Returns 0, or -EINVAL if it shows no call, or one of a
 * 32-bit program, whose calls have other numbers. */
int system_call_parse(const char *text, struct system_call *out);

/* Looks a call up. */
struct call_info system_call_info(const struct system_call *call);

/* Whether this is how libhither.so waits for its helper. */
bool system_call_awaits_helper(const struct system_call *call);

/* Whether the call only waits for time to pass. */
bool system_call_sleeps(const struct system_call *call);

/* What a thread is doing in a call that is not on storage. */
enum idleness system_call_idleness(const struct system_call *call);

/* The address of the time at which a wait of libc's for another thread ends, or 0 if this is no
 * such wait. `clock` becomes the clock that the time is on. */
uint64_t system_call_deadline(const struct system_call *call, clockid_t *clock);

enum wchan {
    WCHAN_UNKNOWN,
    WCHAN_IDLE, /* a timer, a child, another thread, a socket or a terminal */
    WCHAN_PIPE,
    WCHAN_LOCK,
    WCHAN_PAGE,   /* a file's data, for a read or a fault */
    WCHAN_SERVER, /* the answer of a network file system */
};

/* Classifies a thread's wait channel. That is all there is to go by where the kernel hides the
 * system call, as it does for other users' processes. */
enum wchan wchan_of(pid_t pid, pid_t tid);
