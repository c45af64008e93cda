/* libhither-meter.so counts and times a job's file calls, and changes none of them. Like
 * libhither.so it has no threads, allocates nothing and takes no lock. */
#pragma once

#include "preload/wrap.h"
#include "shm/meter.h"
#include "sys/clock.h"

#include <sys/types.h>

/* The current time, or 0 if this process has no meter. Each of the functions below takes it
 * from before its call, and leaves `errno` alone. */
usec_t timing_begin(void);

/* A call on a path. It is `futile`, as no cache would save it, if it failed or met a directory. */
void timed_path(enum activity kind, usec_t began, int dirfd, const char *path, bool futile);

/* A call on a descriptor, which counts as a wait only if that is on a file or a directory. */
void timed_fd(enum activity kind, usec_t began, int fd, ssize_t bytes);

/* An `offset` of -1 is the descriptor's own. */
void timed_read(usec_t began, int fd, off_t offset, ssize_t bytes);

/* Another process holds a lock that this thread asked for. */
void timing_refused(int fd);

/* The descriptor is on another file from now on. */
void timing_forget(int fd);

/* A wrapper that makes `call` between timing_begin and `record`, which can use `began` and
 * `result`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` brings its own
#define TIMED(type, name, parameters, call, record)                                                \
    WRAPPER(type, name, UNPACK parameters)                                                         \
    {                                                                                              \
        usec_t began = timing_begin();                                                             \
        type result = (call);                                                                      \
        record;                                                                                    \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)
