/* What the kernel function that a thread sleeps in gives away. It is all that there is where the
 * kernel hides the thread's system call, and for the processes of others. */
#pragma once

#include <sys/types.h>

enum channel {
    CHANNEL_UNKNOWN,
    CHANNEL_IDLE, /* a timer, a child, another thread, a socket or a terminal */
    CHANNEL_PIPE,
    CHANNEL_LOCK,
    CHANNEL_PAGE,   /* a file's data, for a read or a fault */
    CHANNEL_SERVER, /* the answer of a network file system */
};

enum channel channel_of(pid_t pid, pid_t tid);
