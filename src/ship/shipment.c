#include "ship/shipment.h"

#include "base/clock.h"
#include "base/files.h"
#include "cache/trees.h"
#include "ship/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

static const double sleep_slice = 0.05;

int shipment_begin(struct shipment *shipment, struct outbox *outbox, struct tracking *tracking)
{
    *shipment = (struct shipment){outbox, tracking, .from = -1, .to = -1};
    shipment->replaces_all = outbox->order.replaces;
    pace_init(&shipment->pace, outbox->order.rate);
    shipment->in_memory = outbox_is_in_memory(outbox);
    shipment->journal = journal_open(outbox); /* a full disk must not keep the output from going */
    return inventory_init(&shipment->inventory, &outbox->order.last)
               ? journal_load(outbox, &shipment->inventory)
               : -ENOMEM;
}

void shipment_end(struct shipment *shipment)
{
    close_open(&shipment->from);
    close_open(&shipment->to);
    close_open(&shipment->journal);
    inventory_free(&shipment->inventory);
}

/* The job may have removed its folder and made it again, as Zarr does. */
int shipment_scan(struct shipment *shipment)
{
    char culprit[PATH_MAX];
    const char *local = shipment->outbox->local;
    close_open(&shipment->from);
    shipment->from = open(local, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int error = inventory_scan(&shipment->inventory, local, culprit);
    shipment->tracking->lacks_folder = shipment->from < 0;
    shipment->tracking->specials = shipment->inventory.specials;
    if (!outbox_exists(shipment->outbox))
        return shipment_fail(shipment, SHIP_OUTBOX_GONE, shipment->outbox->path, "");
    if (shipment->from < 0 && shipment->outbox->order.is_shared) {
        char above[PATH_MAX]; /* it was not the job that removed this too */
        snprintf(above, sizeof above, "%s", local);
        if (access(dirname(above), F_OK) < 0)
            return shipment_fail(shipment, SHIP_NO_DESTINATION, local, "");
    }
    return error ? shipment_fail(shipment, error, local, culprit) : 0;
}

int shipment_reach(struct shipment *shipment)
{
    const struct order *order = &shipment->outbox->order;
    char path[PATH_MAX];
    struct statfs storage;
    if (shipment->to >= 0)
        return 0;
    snprintf(path, sizeof path, "%s", order->destination);
    const char *folder = order->is_zip ? dirname(path) : path;
    shipment->to = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = shipment->to < 0 || fstatfs(shipment->to, &storage) < 0 ? -errno
                : (uint64_t)storage.f_type != order->storage_type       ? SHIP_NOT_MOUNTED
                                                                        : 0;
    if (!error)
        return 0;
    close_open(&shipment->to);
    return shipment_fail(shipment, error == -ENOENT ? SHIP_NO_DESTINATION : error, folder, "");
}

void shipment_leave(struct shipment *shipment)
{
    close_open(&shipment->to);
}

bool shipment_is_stopped(const struct shipment *shipment)
{
    double stop_at = shipment->tracking->stop_at;
    return stop_at > 0 && clock_now() >= stop_at;
}

bool shipment_sleep(const struct shipment *shipment, double time)
{
    for (double left; !shipment_is_stopped(shipment);) {
        if ((left = time - clock_now()) <= 0)
            return true;
        struct timespec pause = clock_timespec(left < sleep_slice ? left : sleep_slice);
        (void)nanosleep(&pause, NULL);
    }
    return false;
}

int shipment_fail(struct shipment *shipment, int error, const char *folder, const char *path)
{
    struct tracking *tracking = shipment->tracking;
    if (!tracking->error) {
        tracking->error = error;
        snprintf(tracking->culprit, PATH_MAX, "%.2000s%s%.2000s", folder, *path ? "/" : "", path);
    }
    return error;
}

int draft_path(const struct shipment *shipment, const char *path, uint32_t number, const char *rest,
               char out[static PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    return snprintf(out, PATH_MAX, "%.*s" DRAFT_PREFIX "%s-%" PRIu32 "%s",
                    slash ? (int)(slash + 1 - path) : 0, path, shipment->outbox->id, number,
                    rest) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}

bool draft_discard(struct shipment *shipment, const char *path)
{
    struct stat st;
    remove_tree(shipment->to, path);
    bool is_gone = fstatat(shipment->to, path, &st, AT_SYMLINK_NOFOLLOW) < 0 &&
                   (errno == ENOENT || errno == ENAMETOOLONG);
    if (!is_gone)
        shipment->is_littered = true;
    return is_gone;
}

bool error_concerns_name(int error)
{
    return error == -EISDIR || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL ||
           error == -EILSEQ || error == -ELOOP || error == -EACCES || error == -EPERM ||
           error == -EFBIG || error == SHIP_NAMES_LOCAL;
}

bool error_is_unsupported(int error)
{
    return error == -EPERM || error == -ENOTSUP || error == -ENOSYS || error == -EINVAL;
}
