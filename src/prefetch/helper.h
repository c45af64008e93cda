/* The helper of a run: it feeds the job's events to the policy, and the policy's tasks to the fetch
 * engine.
 *
 * It is a child of `hither run`, so that it is accounted to the job and ends with it. It is a
 * process of its own because it may hang in the storage, or be killed, and the job's exit status
 * must still get out. */
#pragma once

#include "fetch/engine.h"

#include <sys/types.h>

/* Returns its process id, or a negative errno. It holds none of the caller's descriptors open. */
pid_t helper_start(const struct engine_plan *plan);

/* Lets it finish, which leaves the run's outcome in the shared index, and kills it if that takes
 * too long. Returns whether it had lived until now. */
bool helper_stop(struct cache *cache, pid_t helper);
