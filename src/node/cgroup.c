#include "node/cgroup.h"

#include "node/kernel.h"
#include "sys/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Version 1 says "no limit" with the largest number that it has. */
static const double unlimited = 4e18;

/* The limit that the group in `dir` sets, or 0. */
typedef double limit_reader(const char *dir, bool v2);

/* Anything but a positive number is no limit: the kernel writes "max" or -1 for that. */
static double read_limit(const char *dir, const char *name)
{
    char text[64];
    (void)kernel_read(text, sizeof text, "%s/%s", dir, name);
    double limit = strtod(text, NULL);
    return limit > 0 && limit < unlimited ? limit : 0;
}

static double memory_of(const char *dir, bool v2)
{
    if (!v2)
        return read_limit(dir, "memory.limit_in_bytes");
    double hard = read_limit(dir, "memory.max");
    double soft = read_limit(dir, "memory.high");
    return soft > 0 && (hard <= 0 || soft < hard) ? soft : hard;
}

static double cpus_of(const char *dir, bool v2)
{
    char text[64];
    double quota = read_limit(dir, v2 ? "cpu.max" : "cpu.cfs_quota_us");
    if (quota <= 0)
        return 0;
    (void)kernel_read(text, sizeof text, "%s/%s", dir, v2 ? "cpu.max" : "cpu.cfs_period_us");
    double period = strtod(v2 ? text + strcspn(text, " ") : text, NULL);
    return period > 0 ? quota / period : 0;
}

/* Looks at `group` and at those of its ancestors that `mount` shows. */
static void search_mount(const struct mount *mount, const char *group, limit_reader *read,
                         struct cgroup_limit *tightest)
{
    /* A container's mount starts at its own group. */
    const char *rest = path_below(group, mount->root);
    char dir[PATH_MAX];
    if (!rest || snprintf(dir, sizeof dir, "%s%s", mount->point, rest) >= (int)sizeof dir)
        return;
    for (char *below = dir + strlen(mount->point);;) {
        double value = read(dir, strcmp(mount->type, "cgroup2") == 0);
        if (value > 0 && (tightest->value <= 0 || value < tightest->value)) {
            tightest->value = value;
            memcpy(tightest->dir, dir, sizeof dir);
        }
        char *slash = strrchr(below, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

/* A line is "ID:CONTROLLER,CONTROLLER:GROUP", with no controllers for version 2. Returns the type
 * of the mounts to search, or NULL. */
static const char *parse_line(char *line, const char *controller, const char **group)
{
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    *group = line;
    if (!line)
        return NULL;
    if (!*controllers)
        return "cgroup2";
    while (controllers)
        if (strcmp(strsep(&controllers, ","), controller) == 0)
            return "cgroup";
    return NULL;
}

static struct cgroup_limit search(const struct mounts *mounts, const char *membership,
                                  const char *controller, limit_reader *read)
{
    struct cgroup_limit tightest = {0};
    char text[4 * PATH_MAX];
    (void)kernel_read(text, sizeof text, "%s", membership);
    for (char *rest = text; rest;) {
        const char *group = NULL;
        const char *type = parse_line(strsep(&rest, "\n"), controller, &group);
        for (size_t i = 0; type && i < mounts_count(mounts); i++)
            if (strcmp(mounts_at(mounts, i)->type, type) == 0)
                search_mount(mounts_at(mounts, i), group, read, &tightest);
    }
    return tightest;
}

struct cgroup_limit cgroup_memory_limit(const struct mounts *mounts, const char *membership)
{
    return search(mounts, membership, "memory", memory_of);
}

struct cgroup_limit cgroup_cpu_limit(const struct mounts *mounts, const char *membership)
{
    return search(mounts, membership, "cpu", cpus_of);
}

uint64_t cgroup_memory_left(const struct cgroup_limit *memory)
{
    char text[16384];
    (void)kernel_read(text, sizeof text, "%s/memory.stat", memory->dir);
    bool v1 = kernel_value(text, "total_active_file");
    double files = (double)(kernel_number(text, v1 ? "total_active_file" : "active_file") +
                            kernel_number(text, v1 ? "total_inactive_file" : "inactive_file"));
    double left = memory->value + files -
                  read_limit(memory->dir, v1 ? "memory.usage_in_bytes" : "memory.current");
    return left > 0 ? (uint64_t)left : 0;
}

double cgroup_throttled_seconds(const struct cgroup_limit *cpu)
{
    char text[1024];
    if (cpu->value <= 0 || kernel_read(text, sizeof text, "%s/cpu.stat", cpu->dir) < 0)
        return 0;
    return (double)kernel_number(text, "throttled_usec") / 1e6 +
           (double)kernel_number(text, "throttled_time") / 1e9;
}

static uint64_t sum_of(const char *text, const char *const *keys)
{
    uint64_t pages = 0;
    for (; *keys; keys++)
        pages += kernel_number(text, *keys);
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

struct memory_churn cgroup_memory_churn(const struct cgroup_limit *memory)
{
    typedef const char *const keys[];
    char text[16384];
    if (memory->value > 0)
        (void)kernel_read(text, sizeof text, "%s/memory.stat", memory->dir);
    else
        (void)kernel_read(text, sizeof text, "/proc/vmstat");
    if (kernel_value(text, "total_pgpgout")) /* version 1, which counts freed pages too */
        return (struct memory_churn){sum_of(text, (keys){"total_pgpgout", NULL}),
                                     sum_of(text, (keys){"total_workingset_refault_file",
                                                         "total_workingset_refault_anon", NULL})};
    return (struct memory_churn){
        kernel_value(text, "pgsteal")
            ? sum_of(text, (keys){"pgsteal", NULL})
            : sum_of(text, (keys){"pgsteal_kswapd", "pgsteal_direct", NULL}),
        sum_of(text, (keys){"workingset_refault", "workingset_refault_file",
                            "workingset_refault_anon", NULL})};
}
