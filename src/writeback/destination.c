#include "writeback/destination.h"

#include "cache/trees.h"
#include "sys/sqlite_format.h"
#include "util/files.h"
#include "util/text.h"
#include "writeback/conflicts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/vfs.h>
#include <unistd.h>

int destination_open(struct upload *upload)
{
    const struct spool_config *config = &upload->spool->config;
    char path[PATH_MAX];
    struct statfs storage;
    if (upload->dest >= 0)
        return 0;
    snprintf(path, sizeof path, "%s", config->destination);
    const char *dir = config->is_zip ? dirname(path) : path;
    AUTO_CLOSE int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &storage) < 0)
        return upload_fail(upload, errno == ENOENT ? UPLOAD_NO_DESTINATION : -errno, dir, "");
    if ((uint64_t)storage.f_type != config->storage_type)
        return upload_fail(upload, UPLOAD_NOT_MOUNTED, dir, "");
    upload->dest = take_fd(&fd);
    return 0;
}

int temp_path(const struct upload *upload, const char *path, uint32_t number, const char *rest,
              char out[static PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    return format_path(out, "%.*s" TEMP_PREFIX "%s-%" PRIu32 "%s",
                       slash ? (int)(slash + 1 - path) : 0, path, upload->spool->id, number, rest);
}

int temp_discard(struct upload *upload, const char *path)
{
    struct stat st;
    remove_tree(upload->dest, path);
    if (fstatat(upload->dest, path, &st, AT_SYMLINK_NOFOLLOW) < 0 &&
        (errno == ENOENT || errno == ENAMETOOLONG))
        return 0;
    upload->has_leftover_temps = true;
    return -EIO;
}

bool error_concerns_name(int error)
{
    return error == -EISDIR || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL ||
           error == -EILSEQ || error == -ELOOP || error == -EACCES || error == -EPERM ||
           error == -EFBIG || error == UPLOAD_NAMES_LOCAL;
}

bool error_is_unsupported(int error)
{
    return error == -EPERM || error == -ENOTSUP || error == -ENOSYS || error == -EINVAL;
}

bool mode_is_usual(const struct spool_config *config, mode_t mode)
{
    if (S_ISDIR(mode))
        return config->usual_mode && (mode & 05777) == config->usual_mode;
    return config->usual_mode &&
           ((mode & 07777) == config->usual_mode || (mode & 07777) == (config->usual_mode & 0666));
}

mode_t mode_to_create(const struct spool_config *config, mode_t mode)
{
    if (mode_is_usual(config, mode))
        return mode & 0111 ? 0777 : 0666;
    return S_ISDIR(mode) ? dir_first_mode(mode) : mode & 0777;
}

/* A file that was copied in, and that someone else has removed, must not be brought back. */
static bool should_be_there(const struct upload *upload, const struct spool_entry *entry)
{
    (void)upload;
    return entry->parent && entry->local.mode && (entry->sent.mode || entry->attempted) &&
           (S_ISDIR(entry->sent.mode) || !entry_was_copied_in(entry));
}

static int reconcile(struct upload *upload, struct spool_entry *entry)
{
    struct attrs there;
    int flags = STATX_FORCE | (S_ISDIR(entry->local.mode) ? 0 : AT_SYMLINK_NOFOLLOW);
    int error = attrs_get(upload->dest, entry->path, flags, &there);
    if (error == -ENOENT || error == -ENOTDIR)
        entry_forget(entry);
    entry->is_ours |= entry->attempted == DIR_SIGNATURE;
    return error == -ENOENT || error_concerns_name(error) ? 0 : error;
}

int reconcile_destination(struct upload *upload)
{
    return upload->spool->config.is_zip ? 0 : for_entries(upload, should_be_there, reconcile);
}

static bool is_removed(const struct upload *upload, const struct spool_entry *entry)
{
    (void)upload;
    return entry->parent && !entry->local.mode && (entry->sent.mode || entry->attempted) &&
           !entry->sender;
}

/* The SQLite database whose journal this is, or NULL. A database and a journal of different ages
 * corrupt each other. */
static const struct spool_entry *database_of(const struct upload *upload,
                                             const struct spool_entry *entry)
{
    char path[PATH_MAX];
    size_t length;
    if (sqlite_side_file_of(entry->path, &length) == SQLITE_NO_SIDE_FILE)
        return NULL;
    snprintf(path, sizeof path, "%.*s", (int)length, entry->path);
    return entries_find(&upload->entries, path);
}

static bool is_removed_output(const struct upload *upload, const struct spool_entry *entry)
{
    if (!is_removed(upload, entry) || !(entry->is_ours || entry->attempted))
        return false;
    const struct spool_entry *database = database_of(upload, entry);
    return !database || !entry_is_pending(database);
}

static bool is_old_sqlite_journal(const struct upload *upload, const struct spool_entry *entry)
{
    const struct spool_entry *database =
        is_removed(upload, entry) ? database_of(upload, entry) : NULL;
    return database && database->is_ours && database->local.mode && !entry_is_pending(database) &&
           (!entry->is_ours || database->sent_at > entry->sent_at);
}

static bool is_obstacle(const struct upload *upload, const struct spool_entry *entry)
{
    for (const struct spool_entry *above = entry; above; above = above->parent)
        if (entry_has_changed_type(above))
            return above == entry || is_removed(upload, entry);
    return false;
}

/* A directory stays if others have put something in it. A file that was copied in is checked
 * again, which may recognize it by its digest, or find a conflict that --force overrules. */
static int remove_if_known(struct upload *upload, struct spool_entry *entry)
{
    struct attrs attrs;
    bool is_checked = !entry->local.mode && entry->occupant != OCCUPANT_UNCHECKED;
    int error = is_checked ? conflicts_check(upload, entry) : 0;
    if (error || (is_checked && conflict_holds(upload, entry)))
        return error ? error : UPLOAD_CONFLICT;
    error = attrs_get(upload->dest, entry->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &attrs);
    if (!error && (is_checked || entry_matches(entry, &attrs))) {
        error = unlinkat(upload->dest, entry->path, S_ISDIR(attrs.mode) ? AT_REMOVEDIR : 0) < 0
                    ? -errno
                    : 0;
        upload->status->removed += !error && !S_ISDIR(attrs.mode);
    }
    return error == -ENOENT || error == -ENOTDIR || error == -ENOTEMPTY || error == -EEXIST ? 0
                                                                                            : error;
}

/* What the destination had before the run is removed only if the job has seen it. */
static int remove_entry(struct upload *upload, struct spool_entry *entry)
{
    bool may_remove = entry->is_ours || entry->attempted ||
                      (entry->signature && (entry->local.mode || upload->spool->config.prunes));
    if (!may_remove && !S_ISDIR(entry->sent.mode) && !upload->status->kept++)
        snprintf(upload->status->first_kept, PATH_MAX, "%s", entry->path);
    int error = may_remove ? remove_if_known(upload, entry) : 0;
    if (error)
        return error;
    entry_forget(entry);
    journal_sent(upload->journal, entry);
    return 0;
}

/* A job that removes its whole local directory is cleaning up, so the destination is left alone. */
static int remove_entries(struct upload *upload, entry_test *wanted)
{
    int error = upload->local < 0 ? 0 : for_entries(upload, wanted, remove_entry);
    if (error == UPLOAD_CONFLICT)
        (void)conflicts_report(upload);
    return error;
}

int remove_deleted(struct upload *upload, bool all_has_arrived)
{
    return remove_entries(upload, all_has_arrived ? is_removed : is_removed_output);
}

int remove_old_sqlite_journals(struct upload *upload)
{
    return remove_entries(upload, is_old_sqlite_journal);
}

int remove_obstacles(struct upload *upload)
{
    return remove_entries(upload, is_obstacle);
}

static bool may_hold_temps(const struct upload *upload, const struct spool_entry *entry)
{
    return upload->spool->config.is_zip ? !entry->parent
                                        : entry->children || S_ISDIR(entry->sent.mode);
}

static int remove_temps_in(struct upload *upload, struct spool_entry *entry)
{
    char prefix[sizeof TEMP_PREFIX + SPOOL_ID + 1], path[PATH_MAX + NAME_MAX + 2];
    const char *name = *entry->path ? entry->path : ".";
    snprintf(prefix, sizeof prefix, TEMP_PREFIX "%s-", upload->spool->id);
    snprintf(path, sizeof path, "%s/.", name); /* so that a link to a directory is followed */
    AUTO_CLOSEDIR DIR *dir = NULL;
    int result = open_dir(upload->dest, path, &dir);
    if (result < 0)
        return result == -ENOENT || result == -ENOTDIR || result == -EACCES ? 0 : result;
    for (const struct dirent *dirent; (result = dir_next(dir, &dirent)) > 0;) {
        snprintf(path, sizeof path, "%s/%s", name, dirent->d_name);
        if (starts_with(dirent->d_name, prefix) && (result = temp_discard(upload, path)) < 0)
            break;
    }
    return result;
}

int remove_leftover_temps(struct upload *upload)
{
    if (!upload->has_leftover_temps)
        return 0;
    int error = for_entries(upload, may_hold_temps, remove_temps_in);
    upload->has_leftover_temps = error;
    return error;
}

static bool is_our_dir(const struct upload *upload, const struct spool_entry *entry)
{
    (void)upload;
    return entry->is_ours && S_ISDIR(entry->local.mode) && S_ISDIR(entry->sent.mode);
}

/* Times that the job did not set are left to the share, and so is its setgid bit. */
static int set_attrs(struct upload *upload, struct spool_entry *entry)
{
    struct stat here, there;
    if (fstatat(upload->local, entry->path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    const struct spool_config *config = &upload->spool->config;
    bool needs_mode =
        mode_is_usual(config, here.st_mode)
            ? !mode_is_usual(config, entry->sent.mode)
            : (here.st_mode & 07777) != (dir_first_mode(entry->sent.mode) & ~config->umask) ||
                  mode_is_usual(config, entry->sent.mode);
    if (!needs_mode && here.st_mtim.tv_sec == here.st_ctim.tv_sec &&
        here.st_mtim.tv_nsec == here.st_ctim.tv_nsec)
        return 0;
    bool failed =
        utimensat(upload->dest, entry->path, (struct timespec[]){here.st_atim, here.st_mtim}, 0) <
            0 ||
        (needs_mode && (fstatat(upload->dest, entry->path, &there, 0) < 0 ||
                        fchmodat(upload->dest, entry->path,
                                 (here.st_mode & 07777) | (there.st_mode & S_ISGID), 0) < 0));
    return failed && !error_is_unsupported(-errno) && errno != ENOENT ? -errno : 0;
}

int set_dir_attrs(struct upload *upload)
{
    return for_entries(upload, is_our_dir, set_attrs);
}
