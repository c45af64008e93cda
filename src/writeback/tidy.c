#include "writeback/tidy.h"

#include "util/files.h"
#include "util/text.h"
#include "writeback/conflicts.h"
#include "writeback/journal.h"
#include "writeback/stages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool is_removed(const struct parcel *parcel)
{
    return parcel->parent && !parcel->local.mode && (parcel->sent.mode || parcel->tried) &&
           !parcel->file_upload;
}

/* The SQLite database whose journal this is, or NULL. Each is spoiled by the other's wrong version.
 */
static const struct parcel *database_of(const struct upload *upload, const struct parcel *parcel)
{
    char path[PATH_MAX];
    const char *ending = strrchr(parcel->path, '-');
    if (!ending || (strcmp(ending, "-journal") != 0 && strcmp(ending, "-wal") != 0 &&
                    strcmp(ending, "-shm") != 0))
        return NULL;
    snprintf(path, sizeof path, "%.*s", (int)(ending - parcel->path), parcel->path);
    return inventory_find(&upload->inventory, path);
}

static bool is_removed_output(const struct upload *upload, const struct parcel *parcel)
{
    const struct parcel *database = is_removed(parcel) ? database_of(upload, parcel) : NULL;
    return is_removed(parcel) && (parcel->is_ours || parcel->tried) &&
           !(database && parcel_is_pending(database));
}

static bool is_any_removed(const struct upload *upload, const struct parcel *parcel)
{
    (void)upload;
    return is_removed(parcel);
}

static bool is_old_journal(const struct upload *upload, const struct parcel *parcel)
{
    const struct parcel *database = is_removed(parcel) ? database_of(upload, parcel) : NULL;
    return database && database->is_ours && database->local.mode && !parcel_is_pending(database) &&
           (!parcel->is_ours || database->sent_at > parcel->sent_at);
}

static bool is_obstacle(const struct upload *upload, const struct parcel *parcel)
{
    (void)upload;
    for (const struct parcel *above = parcel; above; above = above->parent)
        if (parcel_has_changed_kind(above))
            return above == parcel || is_removed(parcel);
    return false;
}

/* A directory that others have put something in stays. A file that was copied in has had its
 * verdict, which may know it by more than its trace, or name a conflict that is overruled. */
static int remove_if_known(struct upload *upload, struct parcel *parcel)
{
    struct attrs attrs;
    bool is_judged = !parcel->local.mode && parcel->verdict != VERDICT_NONE;
    int error = is_judged ? conflicts_judge(upload, parcel) : 0;
    if (error || (is_judged && conflict_holds(upload, parcel)))
        return error ? error : UPLOAD_CONFLICT;
    error = attrs_get(upload->to, parcel->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &attrs);
    if (!error && (is_judged || parcel_is_traced(parcel, &attrs))) {
        error = unlinkat(upload->to, parcel->path, S_ISDIR(attrs.mode) ? AT_REMOVEDIR : 0) < 0
                    ? -errno
                    : 0;
        upload->tracking->removed += !error && !S_ISDIR(attrs.mode);
    }
    return error == -ENOENT || error == -ENOTDIR || error == -ENOTEMPTY || error == -EEXIST ? 0
                                                                                            : error;
}

/* What was there before goes only if the job has seen it. */
static int withdraw(struct upload *upload, struct parcel *parcel)
{
    bool may_remove = parcel->is_ours || parcel->tried ||
                      (parcel->trace && (parcel->local.mode || upload->spool->order.prunes));
    if (!may_remove && !S_ISDIR(parcel->sent.mode) && !upload->tracking->spared++)
        snprintf(upload->tracking->first_spared, PATH_MAX, "%s", parcel->path);
    int error = may_remove ? remove_if_known(upload, parcel) : 0;
    if (error)
        return error;
    parcel_forget(parcel);
    journal_note(upload->journal, parcel);
    return 0;
}

/* A job that removes its whole directory is cleaning up, and does not mean the destination. */
static int withdraw_all(struct upload *upload,
                        bool (*wanted)(const struct upload *, const struct parcel *))
{
    int error = upload->from < 0 ? 0 : for_parcels(upload, wanted, withdraw);
    if (error == UPLOAD_CONFLICT)
        (void)conflicts_report(upload);
    return error;
}

int withdraw_removed(struct upload *upload, bool all_has_arrived)
{
    return withdraw_all(upload, all_has_arrived ? is_any_removed : is_removed_output);
}

int withdraw_old_journals(struct upload *upload)
{
    return withdraw_all(upload, is_old_journal);
}

int withdraw_obstacles(struct upload *upload)
{
    return withdraw_all(upload, is_obstacle);
}

static bool may_hold_litter(const struct upload *upload, const struct parcel *parcel)
{
    return upload->spool->order.is_zip ? !parcel->parent
                                       : parcel->children || S_ISDIR(parcel->sent.mode);
}

static int sweep_dir(struct upload *upload, struct parcel *parcel)
{
    char prefix[sizeof DRAFT_PREFIX + SPOOL_ID + 1], path[PATH_MAX + NAME_MAX + 2];
    const char *place = *parcel->path ? parcel->path : ".";
    snprintf(prefix, sizeof prefix, DRAFT_PREFIX "%s-", upload->spool->id);
    snprintf(path, sizeof path, "%s/.", place); /* through a link, too */
    DIR *dir = open_dir(upload->to, path);
    int error = dir || errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -errno;
    for (const struct dirent *entry; dir && !error;) {
        errno = 0;
        if (!(entry = readdir(dir))) {
            error = -errno;
            break;
        }
        snprintf(path, sizeof path, "%s/%s", place, entry->d_name);
        if (starts_with(entry->d_name, prefix) && !draft_discard(upload, path))
            error = -EIO;
    }
    if (dir)
        closedir(dir);
    return error;
}

int sweep_litter(struct upload *upload)
{
    if (!upload->is_littered)
        return 0;
    int error = for_parcels(upload, may_hold_litter, sweep_dir);
    upload->is_littered = error;
    return error;
}

static bool is_our_dir(const struct upload *upload, const struct parcel *parcel)
{
    (void)upload;
    return parcel->is_ours && S_ISDIR(parcel->local.mode) && S_ISDIR(parcel->sent.mode);
}

/* Times that the job did not set are left to the share, and so is its setgid bit. */
static int stamp(struct upload *upload, struct parcel *parcel)
{
    struct stat here, there;
    if (fstatat(upload->from, parcel->path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    const struct order *order = &upload->spool->order;
    bool needs_mode =
        mode_is_usual(order, here.st_mode)
            ? !mode_is_usual(order, parcel->sent.mode)
            : (here.st_mode & 07777) != (dir_first_mode(parcel->sent.mode) & ~order->umask) ||
                  mode_is_usual(order, parcel->sent.mode);
    if (!needs_mode && here.st_mtim.tv_sec == here.st_ctim.tv_sec &&
        here.st_mtim.tv_nsec == here.st_ctim.tv_nsec)
        return 0;
    bool failed =
        utimensat(upload->to, parcel->path, (struct timespec[]){here.st_atim, here.st_mtim}, 0) <
            0 ||
        (needs_mode && (fstatat(upload->to, parcel->path, &there, 0) < 0 ||
                        fchmodat(upload->to, parcel->path,
                                 (here.st_mode & 07777) | (there.st_mode & S_ISGID), 0) < 0));
    return failed && !error_is_unsupported(-errno) && errno != ENOENT ? -errno : 0;
}

int stamp_dirs(struct upload *upload)
{
    return for_parcels(upload, is_our_dir, stamp);
}
