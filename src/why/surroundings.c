#include "why/surroundings.h"

#include "node/kernel.h"
#include "shm/shm.h"

#include <math.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

/* /proc/stat counts in hundredths of a second, so it takes this many seconds to say anything. */
static const double least_busy = 0.5;

void surroundings_describe(struct record *record)
{
    struct utsname names;
    if (uname(&names) == 0) {
        snprintf(record->host, sizeof record->host, "%s", names.nodename);
        snprintf(record->kernel, sizeof record->kernel, "%s", names.release);
    }
    cpu_model(record->cpu.model, sizeof record->cpu.model);
    record->cpu.present = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    record->memory.limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* A wrapper may move the job into a group of its own after the start. */
static void follow_groups(struct surroundings *around, pid_t pid, struct record *record)
{
    char membership[64];
    char text[4 * PATH_MAX];
    struct mounts *mounts;
    snprintf(membership, sizeof membership, "/proc/%d/cgroup", pid);
    ssize_t length = kernel_read(text, sizeof text, "%s", membership);
    uint64_t groups = length < 0 ? around->groups : hash_text(text, (size_t)length);
    if (groups == around->groups || mounts_read(NULL, &mounts) < 0)
        return;
    struct cgroup_limit cpu = cgroup_cpu_limit(mounts, membership);
    struct cgroup_limit memory = cgroup_memory_limit(mounts, membership);
    mounts_free(mounts);
    struct task_stat stat;
    if (kernel_task_stat(pid, pid, &stat) < 0 || stat.exiting) /* it then shows the root group */
        return;
    around->groups = groups;
    around->cpu = cpu;
    around->memory = memory;
    around->throttled_before = cgroup_throttled_seconds(&around->cpu);
    around->churn_before = cgroup_memory_churn(&around->memory);
    if (around->cpu.value > 0)
        record->cpu.quota = around->cpu.value;
    if (around->memory.value > 0)
        record->memory.limit = min_u64(record->memory.limit, (uint64_t)around->memory.value);
}

static void advance(uint64_t *sum, uint64_t *before, uint64_t now)
{
    if (now > *before) {
        *sum += now - *before;
        *before = now;
    }
}

static void update_groups(struct surroundings *around, struct record *record)
{
    double throttled = fmax(cgroup_throttled_seconds(&around->cpu), around->throttled_before);
    around->throttled += throttled - around->throttled_before;
    around->throttled_before = throttled;
    struct memory_churn churn = cgroup_memory_churn(&around->memory);
    advance(&record->memory.evicted, &around->churn_before.evicted, churn.evicted);
    advance(&record->memory.refaulted, &around->churn_before.refaulted, churn.refaulted);
}

static void update_cpus(struct surroundings *around, const cpu_set_t *cpus, struct record *record)
{
    struct cpu_times times = cpu_times(&around->cpus);
    double used = fmax(0, times.busy - around->times_before.busy);
    record->cpu.used += used;
    around->used += used;
    around->stolen += fmax(0, times.stolen - around->times_before.stolen);
    if (around->used + around->stolen >= least_busy) {
        around->stolen_share = around->stolen / (around->used + around->stolen);
        around->used = around->stolen = 0;
    }
    around->times_before = times;
    if (cpus && CPU_COUNT(cpus) && !CPU_EQUAL(cpus, &around->cpus)) {
        around->cpus = *cpus;
        around->times_before = cpu_times(cpus);
    }
}

void surroundings_update(struct surroundings *around, pid_t pid, const cpu_set_t *cpus,
                         struct record *record)
{
    if (around->groups)
        update_groups(around, record);
    if (pid)
        follow_groups(around, pid, record);
    update_cpus(around, cpus, record);
    around->speed_sum += cpu_speed();
    record->cpu.speed = around->speed_sum / ++around->speed_count;
}
