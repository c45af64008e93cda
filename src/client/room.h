/* Giving the cache's room to a job that needs it. The helper mostly does so in time
 * (cache/pressure.c); this is for what it cannot do, and works without it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Called before a write. An evicted copy keeps its blocks for as long as it is open or mapped, so
 * once copies that were in use have been evicted, this reverts those that the process holds. */
void room_release_evicted(void);

/* For a write of `bytes` to `fd` that failed with `error`. If the cache may be in its way, removes
 * copies. Says whether to try again. `*tries` starts at 0. */
bool room_make(int fd, int error, uint64_t bytes, unsigned *tries);

/* For a write that stopped short: whether a lack of room on the cache's disk may be why. */
bool room_may_have_run_out(int fd);
