/* What is done for --output before the job starts. */
#include "writeback/writeback.h"

#include "archive/libarchive.h"
#include "cache/place.h"
#include "stage/gather.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "util/files.h"
#include "util/pool.h"
#include "util/quote.h"
#include "util/text.h"
#include "writeback/conflicts.h"
#include "writeback/destination.h"
#include "writeback/multinode.h"
#include "writeback/relocate.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OUTPUT_WORD "{output}"
#define DEFAULT_ACL "system.posix_acl_default"

/* What the cache leaves free for a job to write into before the helper has made more room. */
static const uint64_t headroom = UINT64_C(4) << 30;

bool destination_is_zip(const char *place)
{
    struct stat st;
    const char *ending = strrchr(place, '.');
    return ending && strcasecmp(ending, ".zip") == 0 &&
           (stat(place, &st) < 0 || !S_ISDIR(st.st_mode));
}

/* Creates and renames a file, since `access` knows neither quotas nor a server's own rules, nor
 * whether the share can rename. */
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

/* Sets the fields of `config` that say where the output goes. */
static int describe_destination(const char *place, struct spool_config *config)
{
    char dir[PATH_MAX], real[PATH_MAX], name[PATH_MAX] = "";
    struct statfs storage;
    struct attrs archive;
    config->is_zip = destination_is_zip(place);
    size_t length = strlen(place);
    if (!(config->spelling = strndup(place, length - (length > 1 && place[length - 1] == '/'))))
        return -ENOMEM;
    /* A link to an archive is followed, as by any program that writes there. */
    if (config->is_zip && realpath(place, real) && destination_is_zip(real))
        place = real;
    if (format_path(dir, "%s", place) < 0)
        return -ENAMETOOLONG;
    if (config->is_zip) {
        (void)format_path(name, "%s", basename(dir));
        strrchr(dir, '/')[1] = '\0';
    }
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

/* A job on several nodes needs a directory that they all see. That is the destination itself,
 * unless something has to be done once the job has ended. */
int prepare_destination(struct preparation *preparation)
{
    const struct output_flags *flags = preparation->flags;
    struct spool_config *config = &preparation->config;
    *config = (struct spool_config){.command = quote_words(preparation->command),
                                    .rate = flags->rate,
                                    .prunes = flags->copy_in,
                                    .replaces = flags->replaces,
                                    .last_needs_success = true};
    int error = config->command ? describe_destination(flags->place, config) : -ENOMEM;
    for (size_t i = 0; !error && i < flags->last.count; i++)
        error = string_list_add(&config->last, flags->last.items[i]) ? 0 : -ENOMEM;
    if (error)
        return error;
    preparation->multinode = multinode_reason(preparation->command);
    config->is_shared = preparation->multinode;
    preparation->is_direct = config->is_shared && !config->is_zip && !config->last.count;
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

/* Whether `path`, which is free of links, is deleted when the job ends, as far as we know. Some
 * sites give a job its own /tmp by mounting a directory there that is named for the job. */
static bool is_job_scratch(const struct mounts *mounts, const char *path)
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

static uint64_t free_bytes(const char *dir)
{
    struct statvfs disk;
    return statvfs(dir, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
}

/* `dir` need not exist yet, but the one above it does. */
static uint64_t room_at(const char *dir)
{
    char above[PATH_MAX];
    snprintf(above, sizeof above, "%.*s/", (int)(strrchr(dir, '/') - dir), dir);
    return free_bytes(above);
}

/* A scheduler deletes its scratch with the job, and with it all that could be recovered. So this
 * makes the directory for spools in the best default cache that outlasts the job. Returns whether
 * there is one, in which the output is about as likely to fit as in `otherwise`. */
static bool find_persistent_dir(const struct mounts *mounts, const char *otherwise,
                                char out[static PATH_MAX])
{
    AUTO(string_list_clear) struct string_list dirs = {0};
    uint64_t least_room = min_u64(room_at(otherwise) / MAX_TIMES_SMALLER, ample_room);
    place_list_defaults(&dirs);
    for (size_t i = 0; i < dirs.count; i++) {
        const char *dir = dirs.items[i];
        const struct mount *mount = mounts_find(mounts, dir);
        if (mount && mount->kind == MOUNT_DISK && !is_job_scratch(mounts, dir) &&
            room_at(dir) >= least_room && place_beside_cache(dir, SPOOL_FORMAT, out) == 0)
            return true;
    }
    return false;
}

/* Gives the local directory the destination's default ACL, if both have POSIX ones. It is set on
 * the directory above, since the job may remove its own and make it again. */
static void inherit_acl(const struct spool *spool)
{
    static char acl[XATTR_SIZE_MAX];
    ssize_t size = getxattr(spool->config.destination, DEFAULT_ACL, acl, sizeof acl);
    if (size > 0 && setxattr(spool->files, DEFAULT_ACL, acl, (size_t)size, 0) == 0 &&
        rmdir(spool->local) == 0)
        (void)mkdir(spool->local, 0777);
}

/* Finds the usual mode of destination.h. Under a private umask there is none: a key that the job
 * made 0600 then looks like any other file, and must not be opened to others. */
static void find_modes(struct spool *spool)
{
    struct stat st;
    struct spool_config *config = &spool->config;
    config->umask = umask(0);
    umask(config->umask);
    if (!config->is_zip && !config->write_back.count)
        inherit_acl(spool);
    if (stat(spool->local, &st) == 0 && st.st_mode & (S_IRWXG | S_IRWXO))
        config->usual_mode = st.st_mode & 0777;
}

static bool is_on_one_disk(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev;
}

/* The cache's copies count as room, since they are evicted for the output. */
static uint64_t room_for_output(const struct preparation *preparation)
{
    const struct engine_plan *plan = preparation->plan;
    uint64_t room = free_bytes(preparation->spool->local);
    struct quota *quota = plan ? quota_new(plan->cache, plan->limits) : NULL;
    if (quota && room < UINT64_C(25) * headroom) /* otherwise not worth a count of the copies */
        room += quota_used(quota);
    quota_free(quota);
    return plan && preparation->cache_in_memory ? min_u64(room, plan->memory) : room;
}

int prepare_spool(struct preparation *preparation)
{
    const struct cache *cache = preparation->plan ? preparation->plan->cache : NULL;
    char *parent = preparation->failed_path, persistent[PATH_MAX];
    struct mounts *mounts = NULL;
    int error =
        place_beside_cache(cache ? cache->dir : preparation->chosen_cache, SPOOL_FORMAT, parent);
    if (error)
        return error;
    preparation->is_job_scratch = mounts_read(NULL, &mounts) == 0 && is_job_scratch(mounts, parent);
    if (preparation->is_job_scratch && !preparation->chosen_cache &&
        find_persistent_dir(mounts, parent, persistent)) {
        memcpy(parent, persistent, PATH_MAX);
        preparation->is_job_scratch = false;
    }
    mounts_free(mounts);
    if ((error = spool_create(parent, &preparation->config, preparation->spool)))
        return error;
    if (cache && !is_on_one_disk(preparation->spool->local, cache->dir))
        preparation->plan = NULL;
    preparation->room = room_for_output(preparation);
    find_modes(preparation->spool);
    return 0;
}

/* Evicts copies until the disk has `bytes` free beyond the cache's reserve. */
static void evict_for(const struct engine_plan *plan, uint64_t bytes)
{
    struct cache_limits limits = plan->limits;
    limits.reserve += bytes;
    struct quota *quota = quota_new(plan->cache, limits);
    if (quota && quota_disk_is_short(quota))
        quota_enforce(quota);
    quota_free(quota);
}

struct copier {
    struct preparation *preparation;
    struct gathering found;
    int to, journal;
    bool in_memory;
    _Atomic int error; /* the first; the thread that sets it writes the failed path */
};

/* It is no failure if another job removes a file meanwhile. */
static void fail(struct copier *copier, const struct found *found, int error)
{
    int none = 0;
    if (error && error != -ENOENT && atomic_compare_exchange_strong(&copier->error, &none, error))
        snprintf(copier->preparation->failed_path, PATH_MAX, "%s", found->path);
}

static int copy_file(const struct found *found, int dir, const char *path, struct attrs *there)
{
    AUTO_CLOSE int from = file_open(AT_FDCWD, found->path);
    if (from < 0)
        return from;
    int error = attrs_of_fd(from, there);
    int to = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (!error)
        error = to < 0 || fchmod(to, there->mode & 0777) < 0 ? -errno : copy_bytes(from, to);
    if (to >= 0 && close(to) < 0 && !error)
        error = -errno;
    return error;
}

/* A link that leads into the destination is to lead into the job's directory. */
static int copy_link(const struct copier *copier, const struct found *found, const char *path,
                     struct attrs *there)
{
    const struct spool *spool = copier->preparation->spool;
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

/* Makes the directories and the room for the files. Other jobs' temporary names are left out. */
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
    const struct preparation *preparation = copier->preparation;
    if (copier->error)
        return;
    if (files && preparation->announce_copy)
        preparation->announce_copy(preparation->spool, files, bytes);
    if (bytes > preparation->room)
        copier->error = -ENOSPC;
    else if (preparation->plan)
        evict_for(preparation->plan, bytes);
}

int prepare_copy_in(struct preparation *preparation)
{
    const struct spool *spool = preparation->spool;
    (void)format_path(preparation->failed_path, "%s", spool->config.destination);
    AUTO_CLOSE int journal = journal_open(spool);
    if (journal < 0)
        return journal;
    AUTO_CLOSE int to = open(spool->local, O_PATH | O_CLOEXEC);
    if (to < 0)
        return -errno;
    struct copier copier = {preparation, .found.keeps_links = true, .to = to, .journal = journal,
                            .in_memory = spool_is_in_memory(spool)};
    copier.error = gather_path(&copier.found, spool->config.destination);
    if (!copier.error)
        make_dirs_of(&copier);
    pool_run(copier.found.count, UPLOAD_THREADS, copy, &copier);
    gathering_free(&copier.found);
    return copier.error;
}

int prepare_commit(struct preparation *preparation)
{
    const struct spool_config *config = &preparation->spool->config;
    preparation->hides_files = !preparation->flags->copy_in &&
                               (config->is_zip ? config->archive_before != 0
                                               : !dir_is_empty(AT_FDCWD, config->destination));
    int error = preparation->hides_files && !config->is_zip && !config->replaces
                    ? placeholders_create(preparation->spool)
                    : 0;
    return error ? error : spool_commit(preparation->spool);
}

int prepare_command(const struct preparation *preparation, const char *dir, struct string_list *out)
{
    for (char *const *word = preparation->command; *word; word++) {
        char *text = NULL;
        size_t size = 0;
        FILE *stream = open_memstream(&text, &size);
        if (!stream)
            return -ENOMEM;
        const char *rest = *word;
        for (const char *at; (at = strstr(rest, OUTPUT_WORD)); rest = at + strlen(OUTPUT_WORD))
            fprintf(stream, "%.*s%s", (int)(at - rest), rest, dir);
        fputs(rest, stream);
        if (fclose(stream) != 0 || !string_list_take(out, text))
            return -ENOMEM;
    }
    return setenv(OUTPUT_VARIABLE, dir, 1) < 0 ? -errno : 0;
}

void prepare_headroom(const struct preparation *preparation)
{
    if (!preparation->plan)
        return;
    preparation->plan->limits.reserve += min_u64(headroom, preparation->room / 2);
    evict_for(preparation->plan, 0);
}
