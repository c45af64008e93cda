/* libhither-meter.so counts and times a job's file calls, and changes none of them. Like
 * libhither.so it has no threads, allocates nothing and takes no lock. */
#pragma once

#include "preload/wrap.h"
#include "shm/meter.h"
#include "sys/clock.h"

#include <sys/stat.h>
#include <sys/types.h>

#define ADD(counter, amount) atomic_fetch_add_explicit(&(counter), amount, memory_order_relaxed)
#define GET(cell) atomic_load_explicit(&(cell), memory_order_relaxed)
#define PUT(cell, value) atomic_store_explicit(&(cell), value, memory_order_relaxed)

/* The constructor sets this, and leaves it NULL if the process has no meter. */
extern struct meter *meter;

/* The current time, or 0 if this process has no meter. Each of the functions below takes it
 * from before its call, and leaves `errno` alone. */
usec_t timing_begin(void);

/* A call on a path, which failed with `errno` if `status` is negative. `st` is what it found there,
 * or NULL. */
void timed_path(enum activity kind, usec_t began, int dirfd, const char *path, int status,
                const struct stat *st);

/* An open with these flags, which returned `fd`. It is ACT_LIST if it begins a listing. */
void timed_open(enum activity kind, usec_t began, int dirfd, const char *path, int flags, int fd);

/* A call on a descriptor, which counts as a wait only if that is on a file or a directory. Returns
 * how long it waited. */
usec_t timed_fd(enum activity kind, usec_t began, int fd, ssize_t bytes);

/* An `offset` of -1 is the descriptor's own. */
void timed_read(usec_t began, int fd, off_t offset, ssize_t bytes);

/* Also forgets the descriptor. */
void timed_close(usec_t began, int fd);

/* Another process holds a lock that this thread asked for. */
void timing_refused(int fd);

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
