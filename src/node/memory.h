/* How much memory a job on this node may use. */
#pragma once

#include "node/cgroup.h"

#include <stdint.h>
#include <sys/types.h>

/* The least of the machine's memory, the limits of this process's cgroup and its ancestors (v1 and
 * v2), and what Slurm granted. */
uint64_t memory_limit(void);

/* What memory_left has to look at. */
struct memory_gauge {
    struct cgroup_limit cgroup;
    /* This task's share of what Slurm has granted, if no cgroup enforces that; otherwise 0. Slurm
     * may then add up the resident memory of the job's processes now and again. */
    uint64_t polled_limit;
    bool is_strict; /* the kernel promises no more memory than it has, so a fork takes it at once */
};

void memory_gauge_init(struct memory_gauge *gauge);

/* What a fork of the job could take before the node or the cgroup runs out. */
uint64_t memory_left(const struct memory_gauge *gauge);

/* The resident memory of a process; 0 if there is no such process. */
uint64_t memory_resident(pid_t pid);
