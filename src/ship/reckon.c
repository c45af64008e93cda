#include "ship/reckon.h"

#include "ship/inspect.h"
#include "ship/stages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool is_later(struct stamp a, struct timespec b)
{
    return a.sec != b.tv_sec ? a.sec > b.tv_sec : a.nsec > b.tv_nsec;
}

static bool same_target(const struct shipment *shipment, const char *path)
{
    char here[PATH_MAX] = "", there[PATH_MAX] = "";
    return readlinkat(shipment->from, path, here, PATH_MAX - 1) > 0 &&
           readlinkat(shipment->to, path, there, PATH_MAX - 1) > 0 && strcmp(here, there) == 0;
}

/* Jobs that share a folder often write the same small files, such as .zarray. */
static bool same_content(const struct shipment *shipment, const struct parcel *parcel,
                         const struct attrs *there)
{
    if (S_ISLNK(parcel->local.mode))
        return same_target(shipment, parcel->path);
    uint64_t digest = S_ISREG(there->mode) && there->size == parcel->size
                          ? file_digest(shipment->from, parcel->path)
                          : 0;
    return digest && digest == file_digest(shipment->to, parcel->path);
}

static bool is_here(const struct parcel *parcel)
{
    return parcel->parent && parcel->local.mode;
}

static int reckon_folder(const struct shipment *shipment, struct parcel *parcel)
{
    struct attrs there;
    int error = attrs_get(shipment->to, parcel->path, STATX_FORCE, &there);
    if (error == -ENOENT && S_ISDIR(parcel->sent.mode))
        parcel_forget(parcel);
    parcel->is_ours |= parcel->tried == FOLDER_TRACE;
    return error == -ENOENT || error_concerns_name(error) ? 0 : error;
}

/* A node's crash may have cost a local file its content, so what has arrived counts as newer. */
static int reckon(struct shipment *shipment, struct parcel *parcel)
{
    struct attrs there;
    struct stat here;
    if (S_ISDIR(parcel->local.mode))
        return reckon_folder(shipment, parcel);
    int error = attrs_get(shipment->to, parcel->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &there);
    if (error == -ENOENT || error == -ENOTDIR)
        parcel_forget(parcel);
    parcel->must_be_new = error == -ENOENT;
    if (error)
        return error == -ENOENT || error_concerns_name(error) ? 0 : error;
    if (!parcel_is_pending(parcel) || S_ISDIR(there.mode) ||
        fstatat(shipment->from, parcel->path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    bool is_newer = is_later(there.mtime, here.st_mtim) || is_later(there.ctime, here.st_ctim);
    if (parcel_is_traced(parcel, &there) ? !shipment->outbox->has_rebooted : !is_newer)
        return 0;
    if (same_content(shipment, parcel, &there))
        parcel->sent = parcel->local;
    else
        parcel->is_held = true;
    return 0;
}

/* An archive that has appeared since the start is another run's, unless the journal knows it. */
static int reckon_archive(struct shipment *shipment)
{
    struct attrs there;
    struct parcel *root = shipment->inventory.parcels[0];
    const char *archive = shipment->outbox->order.destination;
    int error = attrs_get(AT_FDCWD, archive, STATX_FORCE, &there);
    root->must_be_new = error == -ENOENT;
    root->is_held = !error && !parcel_is_traced(root, &there) &&
                    trace_of(&there) != shipment->outbox->order.archive_before;
    return error && error != -ENOENT ? shipment_fail(shipment, error, archive, "") : 0;
}

/* db-wal beside another run's db would spoil that. */
static bool belongs_with_held(const struct inventory *inventory, const struct parcel *parcel)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", parcel->path);
    for (char *end = path + strlen(path); end > path && *--end != '/';) {
        bool ends_word = strchr("-._", *end) && end > path && end[-1] != '/';
        *end = '\0';
        const struct parcel *first = ends_word ? inventory_find(inventory, path) : NULL;
        if (first && first->is_held)
            return true;
    }
    return false;
}

int reckon_destination(struct shipment *shipment, bool minds_newer, bool force)
{
    struct tracking *tracking = shipment->tracking;
    int error = shipment->outbox->order.is_zip ? reckon_archive(shipment)
                                               : for_parcels(shipment, is_here, reckon);
    for (size_t i = 0; i < shipment->inventory.count; i++) {
        struct parcel *parcel = shipment->inventory.parcels[i];
        if (parcel->is_held && minds_newer && !parcel->was_named &&
            tracking->clashes++ < NAMED_CLASHES)
            snprintf(tracking->clash_names[tracking->clashes - 1], PATH_MAX, "%s", parcel->path);
        parcel->was_named |= parcel->is_held;
        parcel->is_held &= minds_newer && !force && !error;
    }
    for (size_t i = 1; tracking->clashes && i < shipment->inventory.count; i++) {
        struct parcel *parcel = shipment->inventory.parcels[i];
        if (parcel_is_pending(parcel) && belongs_with_held(&shipment->inventory, parcel))
            parcel->is_held = parcel->was_named = true;
    }
    return error;
}
