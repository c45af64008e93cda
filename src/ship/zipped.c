#include "ship/zipped.h"

#include "base/files.h"
#include "ship/conflicts.h"
#include "ship/journal.h"
#include "ship/pack.h"
#include "ship/relocate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool note_progress(void *context, uint64_t done, uint64_t all)
{
    const struct shipment *shipment = context;
    shipment->tracking->sent_bytes = done < all ? done : all;
    shipment->tracking->left_bytes = all - shipment->tracking->sent_bytes;
    return !shipment_is_stopped(shipment);
}

/* Where there is no rename. The draft stays until the archive is whole. */
static int copy_to_name(const struct shipment *shipment, const char *draft, bool may_replace)
{
    struct parcel *root = shipment->inventory.parcels[0];
    const char *archive = shipment->outbox->order.destination;
    int from = open(draft, O_RDONLY | O_CLOEXEC), to = -1;
    int error = from < 0 || (may_replace && unlink(archive) < 0 && errno != ENOENT) ||
                        (to = open(archive, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0
                    ? -errno
                    : 0;
    if (!error) {
        root->tried = ANY_TRACE;
        journal_try(shipment->journal, root);
        if ((error = copy_bytes(from, to)) == 0 && fsync(to) < 0 && errno != EINVAL)
            error = -errno;
        if (close(to) < 0 && !error)
            error = -errno;
        if (unlink(error ? archive : draft) == 0 && error) {
            root->tried = 0;
            journal_try(shipment->journal, root);
        }
    }
    close_open(&from);
    return error;
}

static int rename_to_name(const struct shipment *shipment, const char *draft, bool may_replace)
{
    struct parcel *root = shipment->inventory.parcels[0];
    struct attrs attrs;
    int error = attrs_get(AT_FDCWD, draft, 0, &attrs);
    if (error)
        return error;
    root->tried = trace_of(&attrs);
    journal_try(shipment->journal, root);
    return rename_to(AT_FDCWD, draft, shipment->outbox->order.destination, may_replace);
}

/* Packing takes time, in which another job may have delivered an archive. */
static int publish(struct shipment *shipment, const char *draft)
{
    int error = conflicts_find(shipment, true);
    if (!error)
        error = (shipment->outbox->order.lacks_rename ? copy_to_name : rename_to_name)(
            shipment, draft, shipment->inventory.parcels[0]->verdict != VERDICT_FREE);
    return error ? error : sync_folder(shipment->to, ".");
}

/* The job has ended, so its own file can be changed. It is replaced whole, in case of a kill. */
static int relocate_in_place(const struct shipment *shipment, const char *path, int fd)
{
    const struct outbox *outbox = shipment->outbox;
    char spare[PATH_MAX + 16];
    struct stat st;
    if (!names_local_folder(outbox, fd))
        return 0;
    snprintf(spare, sizeof spare, "%s/../../relocated", outbox->local);
    int copy = relocate_text(outbox, fd), to = -1;
    if (copy < 0)
        return copy;
    (void)unlink(spare);
    int error =
        fstat(fd, &st) < 0 || (to = open(spare, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0
            ? -errno
            : copy_bytes(copy, to);
    if (!error && (fchmod(to, st.st_mode & 07777) < 0 || fsync(to) < 0 ||
                   futimens(to, (struct timespec[]){st.st_atim, st.st_mtim}) < 0 ||
                   renameat(AT_FDCWD, spare, shipment->from, path) < 0))
        error = -errno;
    close_open(&copy);
    close_open(&to);
    return error;
}

static int check_sums(const struct shipment *shipment, const char *path, int fd)
{
    return sums_relocated_file(shipment->outbox, shipment->from, path, fd) ? SHIP_NAMES_LOCAL : 0;
}

/* Links into the folder are made relative as they are packed, so they are only checked. */
static int for_members(struct shipment *shipment,
                       int (*work)(const struct shipment *, const char *path, int fd))
{
    char target[PATH_MAX];
    for (size_t i = 1; i < shipment->inventory.count && !shipment_is_stopped(shipment); i++) {
        const struct parcel *parcel = shipment->inventory.parcels[i];
        int fd = S_ISREG(parcel->local.mode)
                     ? openat(shipment->from, parcel->path,
                              O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                     : -1;
        int error = S_ISLNK(parcel->local.mode)
                        ? relocate_link(shipment->outbox, shipment->from, parcel->path, target)
                    : fd >= 0 ? work(shipment, parcel->path, fd)
                              : 0;
        close_open(&fd);
        if (error && !(error == SHIP_NAMES_LOCAL && shipment->is_forced))
            return shipment_fail(shipment, error, shipment->outbox->local, parcel->path);
    }
    return 0;
}

int ship_as_zip(struct shipment *shipment)
{
    char draft[PATH_MAX];
    struct tracking *tracking = shipment->tracking;
    const struct outbox *outbox = shipment->outbox;
    const char *archive = outbox->order.destination;
    int error = shipment_reach(shipment);
    if (error || (error = for_members(shipment, check_sums)) ||
        (error = for_members(shipment, relocate_in_place)) ||
        (error = draft_path(shipment, archive, ++shipment->drafts, "", draft)))
        return shipment_fail(shipment, error, archive, "");
    struct packing packing = {.folder = outbox->local,
                              .draft = draft,
                              .rate = outbox->order.rate,
                              .is_output = true,
                              .progress = note_progress,
                              .context = shipment};
    error = pack_folder(&packing);
    if (error || (error = publish(shipment, draft))) {
        tracking->left_bytes = packing.bytes;
        (void)draft_discard(shipment, draft);
        return shipment_fail(shipment, error == -EINTR ? SHIP_STOPPED : error,
                             *packing.culprit ? packing.culprit : archive, "");
    }
    tracking->files = packing.files;
    tracking->bytes = packing.bytes;
    tracking->left_files = tracking->left_bytes = 0;
    return 0;
}
