#include "node/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NO_LIMIT UINT64_MAX

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t product(uint64_t a, uint64_t b)
{
    return a > NO_LIMIT / b ? NO_LIMIT : a * b;
}

/* Anything but a positive number is no limit: the kernel writes "max" for that, and Slurm 0. */
static uint64_t parse_limit(const char *text)
{
    if (!text)
        return NO_LIMIT;
    char *end = NULL;
    uint64_t limit = strtoull(text, &end, 10);
    return limit > 0 && (*end == '\0' || *end == '\n') ? limit : NO_LIMIT;
}

static uint64_t read_limit(const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return NO_LIMIT;
    FILE *file = fopen(path, "re");
    if (!file)
        return NO_LIMIT;
    char text[32];
    uint64_t limit = parse_limit(fgets(text, sizeof text, file));
    (void)fclose(file);
    return limit;
}

/* The least limit on `group` and on those of its ancestors that `mount` shows. */
static uint64_t limit_in_mount(const struct mount *mount, const char *group, const char *name)
{
    /* A container's mount starts at its own group. */
    size_t hidden = strcmp(mount->root, "/") == 0 ? 0 : strlen(mount->root);
    if (strncmp(group, mount->root, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return NO_LIMIT;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s", mount->point, group + hidden) >= (int)sizeof folder)
        return NO_LIMIT;

    char *below = folder + strlen(mount->point);
    uint64_t limit = read_limit(folder, name);
    for (char *slash = strrchr(below, '/'); slash; slash = strrchr(below, '/')) {
        *slash = '\0';
        limit = least(limit, read_limit(folder, name));
    }
    return limit;
}

static uint64_t limit_in_mounts(const struct mounts *mounts, const char *type, const char *group,
                                const char *name)
{
    uint64_t limit = NO_LIMIT;
    for (size_t i = 0; i < mounts_count(mounts); i++)
        if (strcmp(mounts_at(mounts, i)->type, type) == 0)
            limit = least(limit, limit_in_mount(mounts_at(mounts, i), group, name));
    return limit;
}

/* "ID:CONTROLLER,CONTROLLER:GROUP", with no controllers for v2. */
static uint64_t limit_of_line(const struct mounts *mounts, char *line)
{
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    const char *group = strsep(&line, "\n");
    if (!controllers || !group)
        return NO_LIMIT;
    if (!*controllers)
        return least(limit_in_mounts(mounts, "cgroup2", group, "memory.max"),
                     limit_in_mounts(mounts, "cgroup2", group, "memory.high"));
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "memory") == 0)
            return limit_in_mounts(mounts, "cgroup", group, "memory.limit_in_bytes");
    return NO_LIMIT;
}

uint64_t memory_cgroup_limit(const struct mounts *mounts, const char *membership)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return NO_LIMIT;
    uint64_t limit = NO_LIMIT;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        limit = least(limit, limit_of_line(mounts, line));
    (void)fclose(file);
    return limit;
}

/* Slurm may enforce its grant by polling, with no cgroup to show it. It counts in MiB. */
static uint64_t slurm_limit(void)
{
    uint64_t per_node = parse_limit(getenv("SLURM_MEM_PER_NODE"));
    uint64_t per_cpu = parse_limit(getenv("SLURM_MEM_PER_CPU"));
    uint64_t cpus = parse_limit(getenv("SLURM_CPUS_ON_NODE"));
    return product(least(per_node, product(per_cpu, cpus == NO_LIMIT ? 1 : cpus)), 1U << 20U);
}

uint64_t memory_limit(void)
{
    uint64_t machine = product((uint64_t)sysconf(_SC_PHYS_PAGES), (uint64_t)sysconf(_SC_PAGESIZE));
    uint64_t limit = least(machine, slurm_limit());
    struct mounts *mounts = NULL;
    if (mounts_read(NULL, &mounts) == 0)
        limit = least(limit, memory_cgroup_limit(mounts, "/proc/self/cgroup"));
    mounts_free(mounts);
    return limit;
}
