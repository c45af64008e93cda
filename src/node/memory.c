#include "node/memory.h"

#include "node/kernel.h"
#include "sys/numbers.h"

#include <stdlib.h>
#include <unistd.h>

#define NO_LIMIT UINT64_MAX

static uint64_t product(uint64_t a, uint64_t b)
{
    return a > NO_LIMIT / b ? NO_LIMIT : a * b;
}

/* Anything but a positive number is no limit: Slurm writes 0 for that. */
static uint64_t parse_limit(const char *text)
{
    if (!text)
        return NO_LIMIT;
    char *end = NULL;
    uint64_t limit = strtoull(text, &end, 10);
    return limit > 0 && (*end == '\0' || *end == '\n') ? limit : NO_LIMIT;
}

/* Slurm may enforce its grant by polling, with no cgroup to show it. It counts in MiB. */
static uint64_t slurm_limit(void)
{
    uint64_t per_node = parse_limit(getenv("SLURM_MEM_PER_NODE"));
    uint64_t per_cpu = parse_limit(getenv("SLURM_MEM_PER_CPU"));
    uint64_t cpus = parse_limit(getenv("SLURM_CPUS_ON_NODE"));
    return product(min_u64(per_node, product(per_cpu, cpus == NO_LIMIT ? 1 : cpus)), MIB);
}

static struct cgroup_limit own_cgroup_limit(void)
{
    AUTO_MOUNTS struct mounts *mounts = NULL;
    return mounts_read(NULL, &mounts) == 0 ? cgroup_memory_limit(mounts, "/proc/self/cgroup")
                                           : (struct cgroup_limit){0};
}

uint64_t memory_limit(void)
{
    uint64_t machine = product((uint64_t)sysconf(_SC_PHYS_PAGES), (uint64_t)sysconf(_SC_PAGESIZE));
    uint64_t limit = min_u64(machine, slurm_limit());
    double cgroup = own_cgroup_limit().value;
    return cgroup > 0 ? min_u64(limit, (uint64_t)cgroup) : limit;
}

/* Slurm writes a list such as "4(x2),3", in which the first number is the largest. */
static uint64_t slurm_tasks_per_node(void)
{
    const char *text = getenv("SLURM_TASKS_PER_NODE");
    return max_u64(1, text ? strtoull(text, NULL, 10) : 1);
}

void memory_gauge_init(struct memory_gauge *gauge)
{
    char mode[8];
    (void)kernel_read(mode, sizeof mode, "/proc/sys/vm/overcommit_memory");
    *gauge = (struct memory_gauge){own_cgroup_limit(), .is_strict = *mode == '2'};
    uint64_t granted = slurm_limit();
    if (granted != NO_LIMIT && (gauge->cgroup.value <= 0 || (double)granted < gauge->cgroup.value))
        gauge->polled_limit = granted / slurm_tasks_per_node();
}

uint64_t memory_left(const struct memory_gauge *gauge)
{
    char text[512];
    (void)kernel_read(text, sizeof text, "/proc/meminfo");
    uint64_t left = gauge->is_strict ? 0 : kernel_number(text, "MemAvailable") * KIB;
    return gauge->cgroup.value > 0 ? min_u64(left, cgroup_memory_left(&gauge->cgroup)) : left;
}

uint64_t memory_resident(pid_t pid)
{
    char text[128], *rest;
    if (pid <= 0 || kernel_read(text, sizeof text, "/proc/%d/statm", pid) < 0)
        return 0;
    (void)strtoull(text, &rest, 10);
    return strtoull(rest, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}
