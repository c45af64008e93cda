#include "archive/libarchive.h"
#include "cache/place.h"
#include "node/resolve.h"
#include "stage/gather.h"
#include "sys/path.h"
#include "util/files.h"
#include "util/pool.h"
#include "util/text.h"
#include "writeback/destination.h"
#include "writeback/entries.h"
#include "writeback/spool.h"
#include "writeback/upload.h"
#include "writeback/writeback.h"
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

bool destination_is_zip(const char *place)
{
    struct stat st;
    const char *ending = strrchr(place, '.');
    return ending && strcasecmp(ending, ".zip") == 0 &&
           (stat(place, &st) < 0 || !S_ISDIR(st.st_mode));
}

/* `access` knows neither quotas nor a server's own rules, and only a rename tells if there is one.
 */
static int try_writing(const char *dir, struct spool_config *config)
{
    char path[PATH_MAX], other[PATH_MAX + 1];
    if (snprintf(path, sizeof path, "%s/" TEMP_PREFIX "XXXXXX", dir) >= PATH_MAX - 1)
        return -ENAMETOOLONG;
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    close(fd);
    snprintf(other, sizeof other, "%s-", path);
    int error = rename(path, other) < 0 ? -errno : 0;
    config->lacks_rename = error_is_unsupported(error) || error == -EXDEV;
    return unlink(error ? path : other) < 0 ? -errno : 0;
}

int destination_prepare(const char *place, struct spool_config *config)
{
    char copy[PATH_MAX], real[PATH_MAX];
    struct statfs storage;
    struct attrs archive;
    config->is_zip = destination_is_zip(place);
    size_t length = strlen(place);
    if (!(config->spelling = strndup(place, length - (length > 1 && place[length - 1] == '/'))))
        return -ENOMEM;
    /* A link to an archive is followed, as by any program that writes there. */
    if (config->is_zip && realpath(place, real) && destination_is_zip(real))
        place = real;
    if (snprintf(copy, sizeof copy, "%s", place) >= PATH_MAX)
        return -ENAMETOOLONG;
    const char *name = config->is_zip ? strrchr(copy, '/') + 1 : "";
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%.*s", (int)(strlen(copy) - strlen(name)), copy);
    int error = config->is_zip ? libarchive_load() : 0;
    if (!error)
        error = make_shared_dirs(dir);
    if (error || !realpath(dir, real) || statfs(real, &storage) < 0)
        return error ? error : -errno;
    if ((error = try_writing(real, config)) < 0)
        return error;
    config->storage_type = (uint64_t)storage.f_type;
    if (asprintf(&config->destination, "%s%s%s", real, *name && real[1] ? "/" : "", name) < 0) {
        config->destination = NULL;
        return -ENOMEM;
    }
    if (config->is_zip && attrs_get(AT_FDCWD, config->destination, 0, &archive) == 0)
        config->archive_before = signature_of(&archive);
    return 0;
}

/* A job that fails for want of room is worse off than one that cannot be recovered. So a small
 * system disk is not taken in place of a scratch disk with many times the room. */
enum { MAX_TIMES_SMALLER = 10 };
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
bool is_job_scratch(const struct mounts *mounts, const char *path)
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

bool find_persistent_dir(const struct mounts *mounts, const char *otherwise,
                         char out[static PATH_MAX])
{
    struct string_list dirs = {0};
    uint64_t least_room = min_u64(room_at(otherwise) / MAX_TIMES_SMALLER, ample_room);
    bool found = false;
    place_list_defaults(&dirs);
    for (size_t i = 0; !found && i < dirs.count; i++) {
        const char *dir = dirs.items[i];
        const struct mount *mount = mounts_find(mounts, dir);
        found = mount && mount->kind == MOUNT_DISK && !is_job_scratch(mounts, dir) &&
                room_at(dir) >= least_room && place_beside_cache(dir, SPOOL_FORMAT, out) == 0;
    }
    string_list_clear(&dirs);
    return found;
}

struct copier {
    struct copying *copying;
    struct gathering found;
    int to, journal;
    bool in_memory;
    _Atomic int error;
};

/* What another job removes meanwhile is simply not there. */
static void fail(struct copier *copier, const struct found *found, int error)
{
    int none = 0;
    if (error && error != -ENOENT && atomic_compare_exchange_strong(&copier->error, &none, error))
        snprintf(copier->copying->failed_path, PATH_MAX, "%s", found->path);
}

static int copy_file(const struct found *found, int dir, const char *path, struct attrs *there)
{
    int from = open(found->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from < 0)
        return -errno;
    int error = attrs_of_fd(from, there);
    int to = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (!error)
        error = to < 0 || fchmod(to, there->mode & 0777) < 0 ? -errno : copy_bytes(from, to);
    if (to >= 0 && close(to) < 0 && !error)
        error = -errno;
    close(from);
    return error;
}

/* A link that leads into the destination is to lead into the job's directory. */
static int copy_link(const struct copier *copier, const struct found *found, const char *path,
                     struct attrs *there)
{
    const struct spool *spool = copier->copying->spool;
    char target[PATH_MAX];
    int error =
        link_moved(AT_FDCWD, found->path, spool->config.destination, spool->job_path, target);
    if (!error && symlinkat(target, copier->to, path) < 0)
        error = -errno;
    return error ? error : attrs_get(AT_FDCWD, found->path, AT_SYMLINK_NOFOLLOW, there);
}

static void copy(void *context, size_t index)
{
    struct copier *copier = context;
    const struct found *found = &copier->found.items[index];
    struct attrs there;
    struct stat st;
    if (copier->error || (!S_ISREG(found->mode) && !S_ISLNK(found->mode)))
        return;
    const char *path = found_below_root(&copier->found, found);
    int error = S_ISLNK(found->mode) ? copy_link(copier, found, path, &there)
                                     : copy_file(found, copier->to, path, &there);
    if (!error) {
        attrs_to_stat(&there, &st);
        if (utimensat(copier->to, path, (struct timespec[]){st.st_atim, st.st_mtim},
                      AT_SYMLINK_NOFOLLOW) < 0 ||
            fstatat(copier->to, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
            error = -errno;
    }
    fail(copier, found, error);
    if (error)
        return;
    bool needs_digest = S_ISREG(st.st_mode) && (copier->in_memory || st.st_size <= MAX_DIGESTED);
    journal_sent(copier->journal,
                 &(struct spool_entry){path, .sent = version_of(&st),
                                       .signature = signature_of(&there),
                                       .digest = needs_digest ? file_digest(copier->to, path) : 0});
}

/* Other jobs' temporary names are left out. */
static void make_dirs_of(struct copier *copier)
{
    struct gathering *all = &copier->found;
    uint64_t files = 0, bytes = 0;
    fail(copier, all->items, all->items->error);
    for (struct found *at = all->items + 1; at < all->items + all->count; at++) {
        if (!all->items[at->parent].mode || starts_with(basename(at->path), TEMP_PREFIX)) {
            at->mode = 0;
            continue;
        }
        const char *path = found_below_root(all, at);
        fail(copier, at, at->error);
        files += found_is_file(at);
        bytes += found_is_file(at) ? at->size : 0;
        if (S_ISDIR(at->mode) && mkdirat(copier->to, path, dir_first_mode(at->mode)) < 0)
            fail(copier, at, -errno);
        if (S_ISDIR(at->mode))
            journal_sent(copier->journal, &(struct spool_entry){path, .sent.mode = at->mode,
                                                                .signature = DIR_SIGNATURE});
    }
    if (!copier->error && !copier->copying->make_room(copier->copying->context, files, bytes))
        copier->error = -ENOSPC;
}

int copy_in(struct copying *copying)
{
    const struct spool *spool = copying->spool;
    struct copier copier = {copying, .found.keeps_links = true, .journal = journal_open(spool),
                            .in_memory = spool_is_in_memory(spool)};
    if (copier.journal < 0)
        return copier.journal;
    snprintf(copying->failed_path, PATH_MAX, "%s", spool->config.destination);
    if ((copier.to = open(spool->local, O_PATH | O_CLOEXEC)) < 0 ||
        !gather_one(&copier.found, spool->config.destination))
        copier.error = -errno;
    else
        make_dirs_of(&copier);
    pool_run(copier.found.count, UPLOAD_THREADS, copy, &copier);
    close_open(&copier.to);
    close_open(&copier.journal);
    gathering_free(&copier.found);
    return copier.error;
}
