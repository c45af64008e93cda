/* How much memory a job on this node may use. */
#pragma once

#include <stdint.h>

/* The least of the machine's memory, the limits of this process's cgroup and its ancestors (v1 and
 * v2), and what Slurm granted. */
uint64_t memory_limit(void);
