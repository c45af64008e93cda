#include "node/allowance.h"

#include "node/kernel.h"
#include "node/resolve.h"
#include "sys/path.h"
#include "util/files.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 64 };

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
    FILE *ad = path ? fopen(path, "re") : NULL;
    char *line = NULL;
    size_t capacity = 0;
    uint64_t kibibytes = 0;
    while (ad && !kibibytes && getline(&line, &capacity, ad) > 0)
        if (strncmp(line, key, sizeof key - 1) == 0)
            kibibytes = strtoull(line + sizeof key - 1, NULL, 10);
    free(line);
    if (ad)
        (void)fclose(ad);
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

void allowance_find(const struct mounts *mounts, const char *dir, struct allowance *out)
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
    DIR *dir = depth < MAX_DEPTH ? open_dir(parent, name) : NULL;
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct stat st;
        if (is_dot_or_dots(entry->d_name) ||
            fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            (st.st_dev == spared->st_dev && st.st_ino == spared->st_ino))
            continue;
        bytes += (uint64_t)st.st_blocks * 512;
        if (S_ISDIR(st.st_mode) && st.st_dev == spared->st_dev)
            bytes += bytes_below(dirfd(dir), entry->d_name, spared, depth + 1);
    }
    if (dir)
        closedir(dir);
    return bytes;
}

uint64_t allowance_left(const struct allowance *allowance, int spared)
{
    struct stat st;
    if (fstat(spared, &st) < 0)
        return 0;
    uint64_t used = bytes_below(AT_FDCWD, allowance->dir, &st, 0);
    return allowance->bytes > used ? allowance->bytes - used : 0;
}
