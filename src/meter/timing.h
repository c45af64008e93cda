/* libhither-meter.so counts and times a job's file calls, and changes none of them. Like
 * libhither.so it has no threads, allocates nothing and takes no lock. */
#pragma once

#include "shm/meter.h"
#include "sys/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* The current time, or 0 if this process has no meter. Each of the functions below takes it
 * from before its call, and leaves `errno` alone. */
usec_t timing_begin(void);

/* A call on a path. It was `futile` if it failed or concerned a directory: no cache would save it.
 */
void timed_path(enum activity kind, usec_t began, int dirfd, const char *path, bool futile);

/* A call on a descriptor, which counts as a wait only if that is on a file or a directory. */
void timed_fd(enum activity kind, usec_t began, int fd, ssize_t bytes);

/* An `offset` of -1 is the descriptor's own. */
void timed_read(usec_t began, int fd, off_t offset, ssize_t bytes);

/* Another process holds a lock that this thread asked for. */
void timing_refused(int fd);

/* The descriptor is on another file from now on. */
void timing_forget(int fd);
