/* Giving the cache's room to a job that needs it. The helper mostly does so in time
 * (cache/pressure.c); this is for what it cannot do, and works without it. */
#pragma once

#include "client/changes.h"
#include "client/pending_fds.h"

#include <errno.h>

/* Called before a write. An evicted copy keeps its blocks for as long as it is open or mapped, so
 * once copies that were in use have been evicted, this reverts those that the process holds. */
void room_release_evicted(void);

/* For a write of `bytes` to `fd` that failed with the negative errno `status`. If the cache may be
 * in its way, this removes copies. It says whether to try again. `*tries` starts at 0. */
bool room_make(int fd, int status, uint64_t bytes, unsigned *tries);

/* For a write that stopped short: whether a lack of room on the cache's disk may be why. */
bool room_may_have_run_out(int fd);

/* Makes `call`, which writes `bytes` to `fd` and fails with -1, for as long as room can be made.
 * Under --write-back it waits for its turn, and goes to the storage if the local disk fails it. */
#define WITH_ROOM(fd, bytes, call)                                                                 \
    __extension__({                                                                                \
        __typeof__(call) result;                                                                   \
        unsigned tries = 0;                                                                        \
        int before = errno;                                                                        \
        will_write_fd(fd);                                                                         \
        room_release_evicted();                                                                    \
        do {                                                                                       \
            AUTO_USE(fd_will_write(fd, (uint64_t)(bytes)));                                        \
            errno = use.status < 0 ? -use.status : before;                                         \
            result = use.status < 0 ? -1 : (call);                                                 \
        } while (result < 0 && (room_make(fd, -errno, (uint64_t)(bytes), &tries) ||                \
                                pending_fd_escape_disk(fd, -errno)));                              \
        result;                                                                                    \
    })
