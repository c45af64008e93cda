#include "node/memory.h"

#include "node/cgroup.h"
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

uint64_t memory_limit(void)
{
    uint64_t machine = product((uint64_t)sysconf(_SC_PHYS_PAGES), (uint64_t)sysconf(_SC_PAGESIZE));
    uint64_t limit = min_u64(machine, slurm_limit());
    AUTO_MOUNTS struct mounts *mounts = NULL;
    double cgroup = mounts_read(NULL, &mounts) == 0
                        ? cgroup_memory_limit(mounts, "/proc/self/cgroup").value
                        : 0;
    return cgroup > 0 ? min_u64(limit, (uint64_t)cgroup) : limit;
}
