/* The node and the control groups that a job runs in, and what they do to it meanwhile. */
#pragma once

#include "node/cgroup.h"
#include "node/cpu.h"
#include "why/record.h"

/* Starts as all zeros. */
struct surroundings {
    uint64_t groups; /* a hash of the job's membership */
    struct cgroup_limit cpu, memory;
    double throttled, throttled_before; /* seconds, added up over CPUs */
    struct memory_churn churn_before;

    cpu_set_t cpus; /* that the job's threads may use */
    struct cpu_times times_before;
    double used, stolen; /* seconds, since the share was last worked out */
    double stolen_share; /* of the time that a thread seems to be on a CPU */
    double speed_sum, speed_count;
};

/* Fills in the host, the kernel, the CPUs and the memory. */
void surroundings_describe(struct record *record);

/* Takes in what has happened since the last call. `pid` is a process of the job, and `cpus` are
 * those that its threads may use. With 0 and NULL they stay as they were. */
void surroundings_update(struct surroundings *around, pid_t pid, const cpu_set_t *cpus,
                         struct record *record);
