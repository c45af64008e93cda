#include "writeback/lasting.h"

#include "cache/place.h"
#include "node/resolve.h"
#include "sys/path.h"
#include "writeback/spool.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

/* A job that fails for want of room is worse off than one that cannot be recovered. So a small
 * system disk is not taken in place of a scratch disk with many times the room. */
enum { MOST_TIMES_SMALLER = 10 };
static const uint64_t ample_room = UINT64_C(100000000000);

static const char *const job_ids[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID"};

static const char *const job_scratches[] = {
    "SLURM_TMPDIR",        "SLURM_SCRATCH", "PBS_JOBFS", "__LSF_JOB_TMPDIR__",
    "_CONDOR_SCRATCH_DIR", "LOCAL_SCRATCH", "LSCRATCH",  "L_SCRATCH",
};

static bool is_below_variable(const struct mounts *mounts, const char *path, const char *variable)
{
    char dir[PATH_MAX];
    const char *value = getenv(variable);
    return value && resolve_locally(mounts, value, dir) == 0 && path_below(path, dir);
}

static bool holds_number(const char *text, const char *number)
{
    for (const char *at = text; (at = strstr(at, number)); at++)
        if ((at == text || !isdigit((unsigned char)at[-1])) &&
            !isdigit((unsigned char)at[strlen(number)]))
            return true;
    return false;
}

/* Sites also give a job a /tmp of its own, by mounting there a directory that is named for the job.
 */
bool goes_with_job(const struct mounts *mounts, const char *path)
{
    const struct mount *mount = mounts_find(mounts, path);
    const char *temporary = getenv("TMPDIR");
    bool has_own_temporary =
        temporary && strcmp(temporary, "/tmp") != 0 && strcmp(temporary, "/var/tmp") != 0;
    for (size_t i = 0; i < sizeof job_scratches / sizeof *job_scratches; i++)
        if (is_below_variable(mounts, path, job_scratches[i]))
            return true;
    for (size_t i = 0; i < sizeof job_ids / sizeof *job_ids; i++) {
        const char *id = getenv(job_ids[i]);
        if (id && *id &&
            ((mount && holds_number(mount->root, id)) ||
             (has_own_temporary && is_below_variable(mounts, path, "TMPDIR"))))
            return true;
    }
    return false;
}

/* `dir` need not exist yet, but the one above it does. */
static uint64_t room_at(const char *dir)
{
    char above[PATH_MAX];
    struct statvfs disk;
    snprintf(above, sizeof above, "%.*s/", (int)(strrchr(dir, '/') - dir), dir);
    return statvfs(above, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
}

bool lasting_home(const struct mounts *mounts, const char *otherwise, char out[static PATH_MAX])
{
    struct string_list dirs = {0};
    uint64_t least_room = min_u64(room_at(otherwise) / MOST_TIMES_SMALLER, ample_room);
    bool found = false;
    place_list_defaults(&dirs);
    for (size_t i = 0; !found && i < dirs.count; i++) {
        const char *dir = dirs.items[i];
        const struct mount *mount = mounts_find(mounts, dir);
        found = mount && mount->kind == MOUNT_DISK && !goes_with_job(mounts, dir) &&
                room_at(dir) >= least_room && place_beside_cache(dir, SPOOL_FORMAT, out) == 0;
    }
    string_list_clear(&dirs);
    return found;
}
