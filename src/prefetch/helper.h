/* The helper's process: a child of `hither run`, so that it is accounted to the job and ends with
 * it. It is a process of its own because it may hang in the storage, or be killed, and the job's
 * exit status must still get out. */
#pragma once

#include "prefetch/engine.h"

#include <sys/types.h>

/* Returns its process id, or a negative errno. It holds none of the caller's descriptors open. */
pid_t helper_start(const struct engine_plan *plan);

/* Lets it finish, and kills it if that takes too long. Says whether it had lived to the end. */
bool helper_stop(struct cache *cache, pid_t helper);
