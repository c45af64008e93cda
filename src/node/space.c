#include "node/space.h"

#include "node/kernel.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "sys/raw.h"
#include "util/cleanup.h"
#include "util/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/quota.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    NR_QUOTACTL_FD = 443,
    MAX_DEPTH = 64,
    INODES_SHARE = 4, /* inodes count once fewer than one in this many are left */
    MEMORY_SHARE = 8, /* running out of memory is fatal, so one part in this many is left */
};

/* PBS writes "104857600b" or "400gb", in powers of 1024. */
static uint64_t pbs_number(const char *variable)
{
    static const char units[] = "kmgtp";
    const char *text = getenv(variable);
    char *end = NULL;
    if (!text || !isdigit((unsigned char)*text))
        return 0;
    uint64_t number = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    return number > UINT64_MAX >> shift ? 0 : number << shift;
}

/* The request is for all of the job's nodes together. */
static uint64_t pbs_bytes(void)
{
    uint64_t own = pbs_number("PBS_NCI_JOBFS_LOCAL");
    uint64_t nodes = pbs_number("PBS_NNODES");
    return own ? own : pbs_number("PBS_NCI_JOBFS") / (nodes ? nodes : 1);
}

/* The slot's description has a line "Disk = KIBIBYTES". */
static uint64_t condor_bytes(void)
{
    static const char key[] = "Disk = ";
    const char *path = getenv("_CONDOR_MACHINE_AD");
    AUTO_FCLOSE FILE *ad = path ? fopen(path, "re") : NULL;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    uint64_t kibibytes = 0;
    while (ad && !kibibytes && getline(&line, &capacity, ad) > 0)
        if (strncmp(line, key, sizeof key - 1) == 0)
            kibibytes = strtoull(line + sizeof key - 1, NULL, 10);
    return kibibytes > UINT64_MAX >> 10 ? 0 : kibibytes << 10;
}

/* HTCondor mounts parts of its scratch directory at /tmp and /var/tmp. */
static bool is_mounted_from(const struct mount *mount, const char *scratch)
{
    char path[2 * PATH_MAX];
    struct stat here, there;
    snprintf(path, sizeof path, "%s%s", scratch, mount->point);
    return stat(mount->point, &here) == 0 && stat(path, &there) == 0 &&
           here.st_dev == there.st_dev && here.st_ino == there.st_ino;
}

/* A pod's own root and its emptyDir volumes. Their limits cannot be seen from inside. */
static bool is_ephemeral(const struct mount *mount)
{
    return getenv("KUBERNETES_SERVICE_HOST") &&
           (strcmp(mount->point, "/") == 0 || strstr(mount->root, "/kubernetes.io~empty-dir/"));
}

void scratch_limit_find(const struct mounts *mounts, const char *dir, struct scratch_limit *out)
{
    static const struct {
        const char *scheduler, *variable;
        uint64_t (*bytes)(void);
    } kinds[] = {{"PBS", "PBS_JOBFS", pbs_bytes},
                 {"HTCondor", "_CONDOR_SCRATCH_DIR", condor_bytes}};

    const struct mount *mount = mounts_find(mounts, dir);
    out->scheduler = NULL;
    out->bytes = 0;
    for (size_t i = 0; mount && i < sizeof kinds / sizeof *kinds; i++) {
        const char *scratch = getenv(kinds[i].variable);
        if (scratch && resolve_locally(mounts, scratch, out->dir) == 0 &&
            (path_below(dir, out->dir) || is_mounted_from(mount, out->dir))) {
            out->scheduler = kinds[i].scheduler;
            out->bytes = kinds[i].bytes();
            return;
        }
    }
    *out->dir = '\0';
    if (mount && mount->kind == MOUNT_DISK && is_ephemeral(mount))
        out->scheduler = "Kubernetes";
}

// NOLINTNEXTLINE(misc-no-recursion): to MAX_DEPTH at most
static uint64_t bytes_below(int parent, const char *name, const struct stat *spared, int depth)
{
    uint64_t bytes = 0;
    AUTO_CLOSEDIR DIR *dir = NULL;
    if (depth >= MAX_DEPTH || open_dir(parent, name, &dir) < 0)
        return 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat st;
        if (is_dot_or_dots(entry->d_name) ||
            fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            (st.st_dev == spared->st_dev && st.st_ino == spared->st_ino))
            continue;
        bytes += (uint64_t)st.st_blocks * 512;
        if (S_ISDIR(st.st_mode) && st.st_dev == spared->st_dev)
            bytes += bytes_below(dirfd(dir), entry->d_name, spared, depth + 1);
    }
    return bytes;
}

/* The bytes that are left under a known limit, not counting the directory that `spared` is open on.
 * This looks at every file. */
static uint64_t scratch_limit_left(const struct scratch_limit *limit, int spared)
{
    struct stat st;
    if (fstat(spared, &st) < 0)
        return 0;
    uint64_t used = bytes_below(AT_FDCWD, limit->dir, &st, 0);
    return limit->bytes - min_u64(limit->bytes, used);
}

struct amounts {
    uint64_t total, left;
};

static const struct amounts unlimited = {SPACE_UNLIMITED, SPACE_UNLIMITED};

static struct amounts tighter(struct amounts a, struct amounts b)
{
    return (struct amounts){min_u64(a.total, b.total), min_u64(a.left, b.left)};
}

/* Expresses the inodes that are left as bytes, so that one reserve guards both. */
static uint64_t inodes_as_bytes(uint64_t left, uint64_t inodes, uint64_t bytes)
{
    return inodes && left < inodes / INODES_SHARE ? left * INODES_SHARE * (bytes / inodes)
                                                  : SPACE_UNLIMITED;
}

/* What statfs shows. */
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

/* A soft limit becomes a hard one after a while. 0 means no limit. */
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
    if (status != 0)
        return unlimited;
    uint64_t bytes = lower_limit(quota.dqb_bsoftlimit, quota.dqb_bhardlimit) * QIF_DQBLKSIZE;
    uint64_t inodes = lower_limit(quota.dqb_isoftlimit, quota.dqb_ihardlimit);
    struct amounts amounts =
        bytes ? (struct amounts){bytes, bytes - min_u64(bytes, quota.dqb_curspace)} : unlimited;
    if (!inodes)
        return amounts;
    /* With the disk's size as its total, a quota on inodes alone counts as a limit too. */
    uint64_t total = min_u64(amounts.total, shown(fd).total);
    uint64_t left = inodes_as_bytes(inodes - min_u64(inodes, quota.dqb_curinodes), inodes, total);
    return tighter(amounts, (struct amounts){total, left});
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
    scratch_limit_find(mounts, dir, &out->scratch_limit);
    uint64_t total = quotas(out, fd).total;
    out->has_quota = total != SPACE_UNLIMITED;
    total = min_u64(total, shown(fd).total);
    if (out->scratch_limit.bytes)
        total = min_u64(total, out->scratch_limit.bytes);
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
    if (space->scratch_limit.bytes)
        bytes = min_u64(bytes, scratch_limit_left(&space->scratch_limit, fd));
    return bytes;
}
