/* The node and the cgroups that a job runs in, and how they limit it meanwhile. */
#pragma once

#include "node/cgroup.h"
#include "node/cpu.h"
#include "why/record.h"

/* Starts as all zeros. A member that ends in `before` is a counter as it was at the last update. */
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

/* Fills in the host, the kernel, the CPUs and the memory. */
void node_state_describe(struct record *record);

/* Adds what has happened since the last call. `pid` is a process of the job, and `cpus` are those
 * that its threads may use. With 0 and NULL, the earlier ones still hold. */
void node_state_update(struct node_state *node, pid_t pid, const cpu_set_t *cpus,
                       struct record *record);
