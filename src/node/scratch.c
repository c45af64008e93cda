#include "node/scratch.h"

#include "node/space.h"
#include "sys/path.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* With less room a disk is nearly full. The figure is low, so that the cache's own growth does not
 * send the next run to another disk. */
#define LEAST_ROOM (UINT64_C(256) << 20U)

static const char *const variables[] = {
    "SLURM_TMPDIR",       "SLURM_SCRATCH",       "PBS_JOBFS",
    "__LSF_JOB_TMPDIR__", "_CONDOR_SCRATCH_DIR", "LOCAL_SCRATCH",
    "LSCRATCH",           "L_SCRATCH",           "TMPDIR",
};

/* Sites either open these to everyone, or give each user a directory in them. */
static const char *const site_places[] = {
    "/scratch/local", "/local/scratch", "/localscratch", "/local_scratch",
    "/lscratch",      "/scratch",       "/local",
};

static const char *const system_places[] = {"/tmp", "/var/tmp", "/dev/shm"};

#define SYSTEM_PLACES (sizeof system_places / sizeof *system_places)

struct search {
    const struct mounts *mounts;
    char home[PATH_MAX]; /* "" unless it is on this node */
    struct scratch *found;
    size_t count, most;
};

static bool is_in_home(const struct search *search, const char *path)
{
    return strlen(search->home) > 1 && path_below(path, search->home);
}

static bool is_found(const struct search *search, const char *path)
{
    for (size_t i = 0; i < search->count; i++)
        if (strcmp(search->found[i].path, path) == 0)
            return true;
    return false;
}

static bool is_writable_dir(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && access(path, W_OK | X_OK) == 0;
}

static bool is_nearly_full(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) != 0 || (uint64_t)disk.f_bavail * disk.f_frsize < LEAST_ROOM;
}

/* Adds `path`, which may be NULL, if a cache could live there. */
static void consider(struct search *search, const char *path)
{
    if (!path || search->count == search->most)
        return;
    struct scratch *place = &search->found[search->count];
    if (resolve_locally(search->mounts, path, place->path) != 0)
        return;
    const struct mount *mount = mounts_find(search->mounts, place->path);
    if (!mount || (mount->kind != MOUNT_DISK && mount->kind != MOUNT_MEMORY))
        return;
    if (is_in_home(search, place->path) || is_found(search, place->path) ||
        !is_writable_dir(place->path))
        return;
    place->in_memory = mount->kind == MOUNT_MEMORY;
    place->nearly_full = is_nearly_full(place->path);
    struct scratch_limit limit;
    scratch_limit_find(search->mounts, place->path, &limit);
    place->has_unknown_limit = scratch_limit_is_unknown(&limit);
    place->nearly_full |= limit.bytes && limit.bytes < LEAST_ROOM;
    search->count++;
}

static void consider_site_place(struct search *search, const char *path)
{
    const char *user = getenv("USER"); /* getpwuid may ask a directory server */
    char own[PATH_MAX];
    if (user && snprintf(own, sizeof own, "%s/%s", path, user) < (int)sizeof own)
        consider(search, own);
    consider(search, path);
}

static int rank(const struct scratch *place)
{
    return (place->in_memory ? 2 : 0) + (place->nearly_full || place->has_unknown_limit ? 1 : 0);
}

void scratch_rank(struct scratch *found, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        for (size_t j = i; j > 0 && rank(&found[j]) < rank(&found[j - 1]); j--) {
            struct scratch better = found[j];
            found[j] = found[j - 1];
            found[j - 1] = better;
        }
    }
}

size_t scratch_find(const struct mounts *mounts, struct scratch found[static SCRATCH_MAX])
{
    struct search search = {.mounts = mounts, .found = found, .most = SCRATCH_MAX - SYSTEM_PLACES};
    const char *home = getenv("HOME");
    if (home)
        (void)resolve_locally(mounts, home, search.home);

    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        consider(&search, getenv(variables[i]));
    for (size_t i = 0; i < sizeof site_places / sizeof *site_places; i++)
        consider_site_place(&search, site_places[i]);
    search.most = SCRATCH_MAX;
    for (size_t i = 0; i < SYSTEM_PLACES; i++)
        consider(&search, system_places[i]);

    scratch_rank(found, search.count);
    return search.count;
}
