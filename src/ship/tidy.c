#include "ship/tidy.h"

#include "base/files.h"
#include "base/text.h"
#include "ship/conflicts.h"
#include "ship/journal.h"
#include "ship/stages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool is_removed(const struct parcel *parcel)
{
    return parcel->parent && !parcel->local.mode && (parcel->sent.mode || parcel->tried) &&
           !parcel->upload;
}

/* The SQLite database whose journal this is, or NULL. Each is spoiled by the other's wrong version.
 */
static const struct parcel *database_of(const struct shipment *shipment,
                                        const struct parcel *parcel)
{
    char path[PATH_MAX];
    const char *ending = strrchr(parcel->path, '-');
    if (!ending || (strcmp(ending, "-journal") != 0 && strcmp(ending, "-wal") != 0 &&
                    strcmp(ending, "-shm") != 0))
        return NULL;
    snprintf(path, sizeof path, "%.*s", (int)(ending - parcel->path), parcel->path);
    return inventory_find(&shipment->inventory, path);
}

static bool is_removed_output(const struct shipment *shipment, const struct parcel *parcel)
{
    const struct parcel *database = is_removed(parcel) ? database_of(shipment, parcel) : NULL;
    return is_removed(parcel) && (parcel->is_ours || parcel->tried) &&
           !(database && parcel_is_pending(database));
}

static bool is_any_removed(const struct shipment *shipment, const struct parcel *parcel)
{
    (void)shipment;
    return is_removed(parcel);
}

static bool is_old_journal(const struct shipment *shipment, const struct parcel *parcel)
{
    const struct parcel *database = is_removed(parcel) ? database_of(shipment, parcel) : NULL;
    return database && database->is_ours && database->local.mode && !parcel_is_pending(database) &&
           (!parcel->is_ours || database->sent_at > parcel->sent_at);
}

static bool is_obstacle(const struct shipment *shipment, const struct parcel *parcel)
{
    (void)shipment;
    for (const struct parcel *above = parcel; above; above = above->parent)
        if (parcel_has_changed_kind(above))
            return above == parcel || is_removed(parcel);
    return false;
}

/* A folder that others have put something in stays. A file that was copied in has had its verdict,
 * which may know it by more than its trace, or name a conflict that is overruled. */
static int remove_if_known(struct shipment *shipment, struct parcel *parcel)
{
    struct attrs attrs;
    bool is_judged = !parcel->local.mode && parcel->verdict != VERDICT_NONE;
    int error = is_judged ? conflicts_judge(shipment, parcel) : 0;
    if (error || (is_judged && conflict_holds(shipment, parcel)))
        return error ? error : SHIP_CONFLICT;
    error = attrs_get(shipment->to, parcel->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &attrs);
    if (!error && (is_judged || parcel_is_traced(parcel, &attrs))) {
        error = unlinkat(shipment->to, parcel->path, S_ISDIR(attrs.mode) ? AT_REMOVEDIR : 0) < 0
                    ? -errno
                    : 0;
        shipment->tracking->removed += !error && !S_ISDIR(attrs.mode);
    }
    return error == -ENOENT || error == -ENOTDIR || error == -ENOTEMPTY || error == -EEXIST ? 0
                                                                                            : error;
}

/* What was there before goes only if the job has seen it. */
static int withdraw(struct shipment *shipment, struct parcel *parcel)
{
    bool may_remove = parcel->is_ours || parcel->tried ||
                      (parcel->trace && (parcel->local.mode || shipment->outbox->order.prunes));
    if (!may_remove && !S_ISDIR(parcel->sent.mode) && !shipment->tracking->spared++)
        snprintf(shipment->tracking->first_spared, PATH_MAX, "%s", parcel->path);
    int error = may_remove ? remove_if_known(shipment, parcel) : 0;
    if (error)
        return error;
    parcel_forget(parcel);
    journal_note(shipment->journal, parcel);
    return 0;
}

/* A job that removes its whole folder is cleaning up, and does not mean the destination. */
static int withdraw_all(struct shipment *shipment,
                        bool (*wanted)(const struct shipment *, const struct parcel *))
{
    int error = shipment->from < 0 ? 0 : for_parcels(shipment, wanted, withdraw);
    if (error == SHIP_CONFLICT)
        (void)conflicts_report(shipment);
    return error;
}

int withdraw_removed(struct shipment *shipment, bool all_has_arrived)
{
    return withdraw_all(shipment, all_has_arrived ? is_any_removed : is_removed_output);
}

int withdraw_old_journals(struct shipment *shipment)
{
    return withdraw_all(shipment, is_old_journal);
}

int withdraw_obstacles(struct shipment *shipment)
{
    return withdraw_all(shipment, is_obstacle);
}

static bool may_hold_litter(const struct shipment *shipment, const struct parcel *parcel)
{
    return shipment->outbox->order.is_zip ? !parcel->parent
                                          : parcel->children || S_ISDIR(parcel->sent.mode);
}

static int sweep_folder(struct shipment *shipment, struct parcel *parcel)
{
    char prefix[sizeof DRAFT_PREFIX + OUTBOX_ID + 1], path[PATH_MAX + NAME_MAX + 2];
    const char *place = *parcel->path ? parcel->path : ".";
    snprintf(prefix, sizeof prefix, DRAFT_PREFIX "%s-", shipment->outbox->id);
    snprintf(path, sizeof path, "%s/.", place); /* through a link, too */
    DIR *folder = open_folder(shipment->to, path);
    int error = folder || errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -errno;
    for (const struct dirent *entry; folder && !error;) {
        errno = 0;
        if (!(entry = readdir(folder))) {
            error = -errno;
            break;
        }
        snprintf(path, sizeof path, "%s/%s", place, entry->d_name);
        if (starts_with(entry->d_name, prefix) && !draft_discard(shipment, path))
            error = -EIO;
    }
    if (folder)
        closedir(folder);
    return error;
}

int sweep_litter(struct shipment *shipment)
{
    if (!shipment->is_littered)
        return 0;
    int error = for_parcels(shipment, may_hold_litter, sweep_folder);
    shipment->is_littered = error;
    return error;
}

static bool is_our_folder(const struct shipment *shipment, const struct parcel *parcel)
{
    (void)shipment;
    return parcel->is_ours && S_ISDIR(parcel->local.mode) && S_ISDIR(parcel->sent.mode);
}

/* Times that the job did not set are left to the share, and so is its setgid bit. */
static int stamp(struct shipment *shipment, struct parcel *parcel)
{
    struct stat here, there;
    if (fstatat(shipment->from, parcel->path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    const struct order *order = &shipment->outbox->order;
    bool needs_mode =
        mode_is_usual(order, here.st_mode)
            ? !mode_is_usual(order, parcel->sent.mode)
            : (here.st_mode & 07777) != (folder_first_mode(parcel->sent.mode) & ~order->umask) ||
                  mode_is_usual(order, parcel->sent.mode);
    if (!needs_mode && here.st_mtim.tv_sec == here.st_ctim.tv_sec &&
        here.st_mtim.tv_nsec == here.st_ctim.tv_nsec)
        return 0;
    bool failed =
        utimensat(shipment->to, parcel->path, (struct timespec[]){here.st_atim, here.st_mtim}, 0) <
            0 ||
        (needs_mode && (fstatat(shipment->to, parcel->path, &there, 0) < 0 ||
                        fchmodat(shipment->to, parcel->path,
                                 (here.st_mode & 07777) | (there.st_mode & S_ISGID), 0) < 0));
    return failed && !error_is_unsupported(-errno) && errno != ENOENT ? -errno : 0;
}

int stamp_folders(struct shipment *shipment)
{
    return for_parcels(shipment, is_our_folder, stamp);
}
