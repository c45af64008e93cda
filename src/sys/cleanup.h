/* Cleanup on scope exit. util/cleanup.h adds the kinds that need more than a system call.
 *
 * A variable that is marked so must be initialized where it is declared, and no goto may jump past
 * it. None of the cleanups changes `errno`. */
#pragma once

#include "sys/raw.h"

/* Calls `function` with the variable's address when it goes out of scope. */
#define AUTO(function) __attribute__((cleanup(function)))

static inline void cleanup_close(const int *fd)
{
    if (*fd >= 0)
        sys_close(*fd);
}

/* For a descriptor, or a negative errno in its place. It ignores the result of close, so code that
 * has written to shared storage must close by hand: NFS reports failed writes there. */
#define AUTO_CLOSE AUTO(cleanup_close)

/* Takes a descriptor out of such a variable, so that it outlives the scope. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
