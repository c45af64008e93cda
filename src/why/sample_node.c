#include "why/sample_node.h"

#include "node/kernel.h"
#include "sys/numbers.h"

#include <math.h>
#include <stdio.h>

/* /proc/stat counts in hundredths of a second, so a share is worked out only from this many seconds
 * or more. */
static const double least_busy = 0.5;

/* A wrapper may move the job into a group of its own after the start. */
static void follow_groups(struct node_state *node, pid_t pid, struct record *record)
{
    char membership[64];
    char text[4 * PATH_MAX];
    struct mounts *mounts;
    snprintf(membership, sizeof membership, "/proc/%d/cgroup", pid);
    ssize_t length = kernel_read(text, sizeof text, "%s", membership);
    uint64_t groups = length < 0 ? node->groups : hash_text(text, (size_t)length);
    if (groups == node->groups || mounts_read(NULL, &mounts) < 0)
        return;
    struct cgroup_limit cpu = cgroup_cpu_limit(mounts, membership);
    struct cgroup_limit memory = cgroup_memory_limit(mounts, membership);
    mounts_free(mounts);
    struct task_stat stat;
    if (kernel_task_stat(pid, pid, &stat) < 0 || stat.exiting) /* it then shows the root cgroup */
        return;
    node->groups = groups;
    node->cpu = cpu;
    node->memory = memory;
    node->throttled_before = cgroup_throttled_seconds(&node->cpu);
    node->churn_before = cgroup_memory_churn(&node->memory);
    if (node->cpu.value > 0)
        record->cpu.quota = node->cpu.value;
    if (node->memory.value > 0)
        record->memory.limit = min_u64(record->memory.limit, (uint64_t)node->memory.value);
}

static void update_groups(struct node_state *node, struct record *record)
{
    double throttled = fmax(cgroup_throttled_seconds(&node->cpu), node->throttled_before);
    node->throttled += throttled - node->throttled_before;
    node->throttled_before = throttled;
    struct memory_churn churn = cgroup_memory_churn(&node->memory);
    record->memory.evicted += growth(&node->churn_before.evicted, churn.evicted);
    record->memory.refaulted += growth(&node->churn_before.refaulted, churn.refaulted);
}

static void update_cpus(struct node_state *node, const cpu_set_t *cpus, struct record *record)
{
    struct cpu_times times = cpu_times(&node->cpus);
    double used = fmax(0, times.busy - node->times_before.busy);
    record->cpu.used += used;
    node->used += used;
    node->stolen += fmax(0, times.stolen - node->times_before.stolen);
    if (node->used + node->stolen >= least_busy) {
        node->stolen_share = node->stolen / (node->used + node->stolen);
        node->used = node->stolen = 0;
    }
    node->times_before = times;
    if (cpus && CPU_COUNT(cpus) && !CPU_EQUAL(cpus, &node->cpus)) {
        node->cpus = *cpus;
        node->times_before = cpu_times(cpus);
    }
}

void node_state_update(struct node_state *node, pid_t pid, const cpu_set_t *cpus,
                       struct record *record)
{
    if (node->groups)
        update_groups(node, record);
    if (pid)
        follow_groups(node, pid, record);
    update_cpus(node, cpus, record);
    node->speed_sum += cpu_speed();
    record->cpu.speed = node->speed_sum / ++node->speed_count;
}
