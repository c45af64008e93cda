/* The limits that control groups put on a process, in versions 1 and 2. A limit may sit on any
 * ancestor of the process's own group. */
#pragma once

#include "node/mounts.h"

#include <limits.h>
#include <stdint.h>

struct cgroup_limit {
    double value;       /* bytes or CPUs; 0 if no group sets one */
    char dir[PATH_MAX]; /* of the group with the tightest */
};

/* The tightest limit on memory, or on CPUs, of the groups in `membership`, which is a file in the
 * format of /proc/self/cgroup. */
struct cgroup_limit cgroup_memory_limit(const struct mounts *mounts, const char *membership);
struct cgroup_limit cgroup_cpu_limit(const struct mounts *mounts, const char *membership);

/* What the group could still take before it is out of memory. Its page cache counts as free. */
uint64_t cgroup_memory_left(const struct cgroup_limit *memory);

/* For how long the group has been throttled so far, added up over its CPUs. */
double cgroup_throttled_seconds(const struct cgroup_limit *cpu);

struct memory_churn {
    uint64_t evicted, refaulted; /* bytes that have left memory, and that were needed again */
};

/* The group's figures so far, or the whole node's if there is no limit. */
struct memory_churn cgroup_memory_churn(const struct cgroup_limit *memory);
