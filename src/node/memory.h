/* How much memory a job on this node may use. */
#pragma once

#include "node/mounts.h"

#include <stdint.h>

/* The least of the machine's memory, the limits of this process's cgroup and its ancestors (v1 and
 * v2), and what Slurm granted. */
uint64_t memory_limit(void);

/* The cgroups' part of that, for the groups listed in the file `membership`, which is in the format
 * of /proc/self/cgroup. UINT64_MAX if they set no limit. */
uint64_t memory_cgroup_limit(const struct mounts *mounts, const char *membership);
