/* Submits a job to workstations: asks them, chooses one, waits if need be, and starts the job.
 * There is no queue. Each job that waits is a process that has the hosts watch for room. */
#pragma once

#include "cluster/cluster.h"

/* As `submit` of struct scheduler. */
int dispatch(const struct submission *job, struct error *error);
