/* Follows the job's cgroups, and the load on its CPUs. */
#pragma once

#include "node/cgroup.h"
#include "node/cpu.h"
#include "why/record.h"

#include <sys/types.h>

/* Starts as all zeros. A member that ends in `before` is a counter as it
 * was at the last update. */
struct node_state {
    uint64_t groups; /* a hash of the job's /proc/PID/cgroup */
    struct cgroup_limit cpu, memory;
    double throttled, throttled_before; /* seconds, added up over CPUs */
    struct memory_churn churn_before;

    cpu_set_t cpus; /* that the job's threads may use */
    struct cpu_times times_before;
    double used, stolen; /* seconds, since `stolen_share` was last worked out */
    double stolen_share; /* of the time that a thread seems to be on a CPU */
    double speed_sum, speed_count;
};

/* Raises `*total` to `now`, and returns by how much. */
static inline uint64_t growth(uint64_t *total, uint64_t now)
{
    uint64_t grown = now > *total ? now - *total : 0;
    *total += grown;
    return grown;
}

/* Adds what has happened since the last call. `pid` is a process of the job, and `cpus` are those
 * that its threads may use. With 0 and NULL, the earlier ones still hold. */
void node_state_update(struct node_state *node, pid_t pid, const cpu_set_t *cpus,
                       struct record *record);
