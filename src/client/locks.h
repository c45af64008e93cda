/* The job's file locks. A lock on a copy would keep nobody out, so locks go to the original, except
 * for those that client/sqlite.h grants. Taking or testing a lock is external input, since it
 * tells the job that the last holder has finished. */
#pragma once

#include "sys/attrs.h"
#include "sys/clock.h"

#include <fcntl.h>

enum { LOCK_PASS = 1 };

/* A call that takes, tests or releases a lock. */
struct lock_call {
    int fd;
    struct attrs attrs;
    usec_t began;
    bool is_remote;
    bool unlocks;
    bool takes; /* it asks for a lock on a remote file */
    bool is_sqlite;
    const struct flock *posix_lock; /* NULL unless it sets or releases one */
};

/* One of these comes before the call of that name. Each returns LOCK_PASS if the real call is to be
 * made, and otherwise the call's outcome: 0 or a negative errno. */
int lock_begin_fcntl(struct lock_call *call, int fd, int command, struct flock *lock);
int lock_begin_lockf(struct lock_call *call, int fd, int command);
int lock_begin_flock(struct lock_call *call, int fd, int operation);

/* After the real call, which has returned `result`. Returns that, and leaves `errno` alone. */
int lock_end(const struct lock_call *call, int result);
