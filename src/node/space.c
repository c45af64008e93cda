#include "node/space.h"

#include "node/kernel.h"
#include "shm/shm.h"
#include "sys/raw.h"

#include <errno.h>
#include <linux/quota.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    NR_QUOTACTL_FD = 443,
    INODES_SHARE = 4, /* inodes count once fewer than one in this many are left */
    MEMORY_SHARE = 8, /* running out of memory is fatal, so one part in this many is left */
};

struct amounts {
    uint64_t total, left;
};

static const struct amounts unlimited = {SPACE_UNLIMITED, SPACE_UNLIMITED};

static struct amounts tighter(struct amounts a, struct amounts b)
{
    return (struct amounts){min_u64(a.total, b.total), min_u64(a.left, b.left)};
}

/* Inodes as bytes, so that one reserve guards both. */
static uint64_t inodes_as_bytes(uint64_t left, uint64_t inodes, uint64_t bytes)
{
    return inodes && left < inodes / INODES_SHARE ? left * INODES_SHARE * (bytes / inodes)
                                                  : SPACE_UNLIMITED;
}

static struct amounts shown(int fd)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0)
        return (struct amounts){SPACE_UNLIMITED, 0};
    if (!disk.f_blocks)
        return unlimited;
    uint64_t total = (uint64_t)disk.f_blocks * disk.f_frsize;
    return (struct amounts){total, min_u64((uint64_t)disk.f_bavail * disk.f_frsize,
                                           inodes_as_bytes(disk.f_favail, disk.f_files, total))};
}

uint64_t space_shown(int fd)
{
    return shown(fd).left;
}

/* A soft limit becomes a hard one after a while. 0 is none. */
static uint64_t lower_limit(uint64_t soft, uint64_t hard)
{
    return soft && (!hard || soft < hard) ? soft : hard;
}

static struct amounts quota_of(const struct space *space, int fd, unsigned type, unsigned id)
{
    struct if_dqblk quota = {0};
    unsigned command = QCMD((unsigned)Q_GETQUOTA, type);
    long status = SYS(NR_QUOTACTL_FD, fd, command, id, &quota);
    if (status == -ENOSYS || status == -EPERM) /* before Linux 5.14, or filtered */
        status = SYS(SYS_quotactl, command, space->device, id, &quota);
    struct amounts amounts = unlimited;
    uint64_t bytes = lower_limit(quota.dqb_bsoftlimit, quota.dqb_bhardlimit) * QIF_DQBLKSIZE;
    uint64_t inodes = lower_limit(quota.dqb_isoftlimit, quota.dqb_ihardlimit);
    if (status == 0 && bytes)
        amounts = (struct amounts){bytes, bytes - min_u64(bytes, quota.dqb_curspace)};
    if (status == 0 && inodes)
        amounts.left =
            min_u64(amounts.left, inodes_as_bytes(inodes - min_u64(inodes, quota.dqb_curinodes),
                                                  inodes, min_u64(amounts.total, shown(fd).total)));
    if (status == 0 && inodes) /* so that it counts as a limit */
        amounts.total = min_u64(amounts.total, shown(fd).total);
    return amounts;
}

static struct amounts quotas(const struct space *space, int fd)
{
    return tighter(quota_of(space, fd, USRQUOTA, geteuid()),
                   quota_of(space, fd, GRPQUOTA, getegid()));
}

static struct amounts memory(const struct space *space)
{
    char text[4096];
    struct amounts amounts = unlimited;
    if (kernel_read(text, sizeof text, "/proc/meminfo") > 0 && kernel_value(text, "MemAvailable"))
        amounts = (struct amounts){kernel_number(text, "MemTotal") * KIB,
                                   kernel_number(text, "MemAvailable") * KIB};
    if (space->memory.value > 0)
        amounts = tighter(amounts, (struct amounts){(uint64_t)space->memory.value,
                                                    cgroup_memory_left(&space->memory)});
    amounts.left -= min_u64(amounts.left, amounts.total / MEMORY_SHARE);
    return amounts;
}

void space_find(const struct mounts *mounts, const char *dir, int fd, struct space *out)
{
    const struct mount *mount = mounts_find(mounts, dir);
    *out = (struct space){.in_memory = mount && mount->kind == MOUNT_MEMORY};
    snprintf(out->device, sizeof out->device, "%s", mount ? mount->source : "");
    allowance_find(mounts, dir, &out->allowance);
    uint64_t total = quotas(out, fd).total;
    out->has_quota = total != SPACE_UNLIMITED;
    total = min_u64(total, shown(fd).total);
    if (out->allowance.bytes)
        total = min_u64(total, out->allowance.bytes);
    if (out->in_memory) {
        out->memory = cgroup_memory_limit(mounts, "/proc/self/cgroup");
        total = min_u64(total, memory(out).total);
    }
    out->total = total == SPACE_UNLIMITED ? 0 : total;
}

uint64_t space_hidden(const struct space *space, int fd, uint64_t held)
{
    uint64_t bytes = SPACE_UNLIMITED;
    if (space->has_quota)
        bytes = min_u64(bytes, quotas(space, fd).left + held);
    if (space->in_memory)
        bytes = min_u64(bytes, memory(space).left + held);
    if (space->allowance.bytes)
        bytes = min_u64(bytes, allowance_left(&space->allowance, fd));
    return bytes;
}
