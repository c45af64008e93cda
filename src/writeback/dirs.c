#include "writeback/dirs.h"

#include "shm/runs.h"
#include "util/timeout.h"
#include "writeback/destination.h"

#include <inttypes.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { TRIAL_TIMEOUT = 30 * SECOND };

struct trial {
    const struct run *run;
    const struct mounts *mounts;
    struct write_back_dir dir;
    uint64_t storage_type;
    int error;
};

/* Makes and renames a file, since only that shows what the storage allows and what a file gets. */
static int try_file(struct write_back_dir *dir)
{
    char id[SPOOL_ID + 1], path[PATH_MAX], other[PATH_MAX];
    struct attrs made;
    spool_choose_id(id);
    (void)format_path(path, "%s/" TEMP_PREFIX "%s-a", dir->path, id);
    (void)format_path(other, "%s/" TEMP_PREFIX "%s-A", dir->path, id);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0777);
    if (fd < 0)
        return -errno;
    int error = attrs_of_fd(fd, &made);
    close(fd);
    if (!error && access(other, F_OK) == 0)
        error = DIR_IGNORES_CASE;
    if (!error && rename(path, other) < 0)
        error = error_is_unsupported(-errno) || errno == EXDEV ? DIR_LACKS_RENAME : -errno;
    (void)unlink(error ? path : other);
    if (error)
        return error;
    mode_t mask = umask(0);
    umask(mask);
    bool has_acl = (made.mode & 0777) != (0777 & ~mask) ||
                   getxattr(dir->path, "system.posix_acl_default", NULL, 0) > 0;
    dir->acl_mode = has_acl ? made.mode & 0777 : 0;
    dir->uid = made.uid;
    dir->gid = dir->attrs.mode & S_ISGID ? getegid() : made.gid;
    dir->file_blksize = made.blksize;
    return 0;
}

static int examine(struct trial *trial)
{
    struct write_back_dir *dir = &trial->dir;
    char real[PATH_MAX];
    struct statfs storage;
    if (!realpath(dir->spelling, real) || statfs(real, &storage) < 0)
        return -errno;
    int error = attrs_get(AT_FDCWD, real, 0, &dir->attrs);
    if (error || !S_ISDIR(dir->attrs.mode) || strlen(real) >= sizeof dir->path)
        return error ? error : S_ISDIR(dir->attrs.mode) ? -ENAMETOOLONG : -ENOTDIR;
    memcpy(dir->path, real, strlen(real) + 1);
    trial->storage_type = (uint64_t)storage.f_type;
    const struct mount *mount = mounts_find(trial->mounts, real);
    if (!real[1] || (mount && mount->kind != MOUNT_REMOTE && !run_forces(trial->run, real)))
        return DIR_IS_LOCAL;
    return try_file(dir);
}

static void run_trial(void *context)
{
    struct trial *trial = context;
    trial->error = examine(trial);
}

int write_back_add_dir(struct write_back *shared, struct spool_config *config,
                       const struct run *run, const struct mounts *mounts, const char *path)
{
    struct trial trial = {run, .mounts = mounts};
    char *entry;
    if (strlen(path) >= sizeof trial.dir.spelling)
        return -ENAMETOOLONG;
    memcpy(trial.dir.spelling, path, strlen(path) + 1);
    int error = call_within(run_trial, &trial, sizeof trial, TRIAL_TIMEOUT);
    if (error || trial.error)
        return error ? error : trial.error;
    for (uint32_t i = 0; i < shared->dir_count; i++)
        if (strcmp(shared->dirs[i].path, trial.dir.path) == 0)
            return 0;
    if (shared->dir_count == WRITE_BACK_DIRS)
        return DIR_IS_ONE_TOO_MANY;
    if (asprintf(&entry, "%" PRIx64 " %s", trial.storage_type, trial.dir.path) < 0 ||
        !string_list_take(&config->write_back, entry))
        return -ENOMEM;
    shared->dirs[shared->dir_count++] = trial.dir;
    return 0;
}

int write_back_use_spool(struct write_back *shared, const struct spool *spool)
{
    char real[PATH_MAX];
    struct attrs attrs;
    AUTO_CLOSE int fd = spool_open_nameless(spool);
    int error = fd < 0 ? fd : attrs_of_fd(fd, &attrs);
    if (error || !realpath(spool->local, real))
        return error ? error : -errno;
    if (strlen(real) >= sizeof shared->local_dir)
        return -ENAMETOOLONG;
    memcpy(shared->local_dir, real, strlen(real) + 1);
    shared->local_dev = attrs.id.dev;
    return fcntl(fd, OFD_GETLK, &(struct flock){.l_type = F_WRLCK}) < 0 ? DIR_NEEDS_NEWER_KERNEL
                                                                        : 0;
}
