/* The system calls in which a thread waits for files. */
#pragma once

#include "shm/meter.h"

#include <stdbool.h>

enum { NO_ARGUMENT = -1 };

/* A call, as /proc shows it while a thread is blocked. */
struct system_call {
    long number; /* negative outside any call, as in a page fault */
    uint64_t arguments[6];
};

/* What a call does if its descriptor or path is on storage. */
struct call_meaning {
    enum activity activity; /* ACT_OTHER if it is no call on files; any read is ACT_READ_SMALL */
    int fd; /* the argument with the file, or with the directory that `path` is in */
    int path;
    int offset, size; /* of a read */
    int target;       /* the descriptor that a copy goes to */
};

/* False if `text`, from /proc/PID/syscall, is not a call of this machine's own kind. */
bool system_call_parse(const char *text, struct system_call *out);

struct call_meaning system_call_meaning(const struct system_call *call);

/* Whether this is how libhither.so waits for its helper. */
bool system_call_awaits_helper(const struct system_call *call);

bool system_call_sleeps(const struct system_call *call);
