#include "ship/tidy.h"

#include "base/files.h"
#include "base/text.h"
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

static bool is_obstacle(const struct parcel *parcel)
{
    for (const struct parcel *above = parcel; above; above = above->parent)
        if (parcel_has_changed_kind(above))
            return above == parcel || is_removed(parcel);
    return false;
}

/* A folder that others have put something in stays. */
static int remove_if_ours(const struct shipment *shipment, const struct parcel *parcel)
{
    struct attrs attrs;
    int error = attrs_get(shipment->to, parcel->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &attrs);
    if (!error && parcel_is_traced(parcel, &attrs)) {
        error = unlinkat(shipment->to, parcel->path, S_ISDIR(attrs.mode) ? AT_REMOVEDIR : 0) < 0
                    ? -errno
                    : 0;
        shipment->tracking->removed += !error && !S_ISDIR(attrs.mode);
    }
    return error == -ENOENT || error == -ENOTDIR || error == -ENOTEMPTY || error == -EEXIST ? 0
                                                                                            : error;
}

/* What was copied in goes only if that was asked for, or the job has given its name to something
 * else. */
static int withdraw(struct shipment *shipment, struct parcel *parcel)
{
    bool may_remove =
        parcel->is_ours || parcel->tried || parcel->local.mode || shipment->outbox->order.prunes;
    if (!may_remove && !S_ISDIR(parcel->sent.mode) && !shipment->tracking->spared++)
        snprintf(shipment->tracking->first_spared, PATH_MAX, "%s", parcel->path);
    int error = may_remove ? remove_if_ours(shipment, parcel) : 0;
    if (error)
        return error;
    parcel_forget(parcel);
    journal_note(shipment->journal, parcel);
    return 0;
}

/* A job that removes its whole folder is cleaning up, and does not mean the destination. */
int withdraw_removed(struct shipment *shipment)
{
    return shipment->from < 0 ? 0 : for_parcels(shipment, is_removed, withdraw);
}

int withdraw_obstacles(struct shipment *shipment)
{
    return for_parcels(shipment, is_obstacle, withdraw);
}

static bool is_root(const struct parcel *parcel)
{
    return !parcel->parent;
}

static bool may_hold_litter(const struct parcel *parcel)
{
    return parcel->children || S_ISDIR(parcel->sent.mode);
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
    int error = for_parcels(shipment, shipment->outbox->order.is_zip ? is_root : may_hold_litter,
                            sweep_folder);
    shipment->is_littered = error;
    return error;
}

static bool is_our_folder(const struct parcel *parcel)
{
    return parcel->is_ours && S_ISDIR(parcel->local.mode) && S_ISDIR(parcel->sent.mode);
}

/* Times that the job did not set are left to the share, and so is its setgid bit. */
static int stamp(struct shipment *shipment, struct parcel *parcel)
{
    struct stat here, there;
    if (fstatat(shipment->from, parcel->path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    bool needs_mode = (here.st_mode & 07777) != folder_first_mode(parcel->sent.mode);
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
