#include "ship/zipped.h"

#include "base/files.h"
#include "ship/journal.h"
#include "ship/pack.h"

#include <errno.h>
#include <fcntl.h>

static bool note_progress(void *context, uint64_t done, uint64_t all)
{
    const struct shipment *shipment = context;
    shipment->tracking->sent_bytes = done < all ? done : all;
    shipment->tracking->left_bytes = all - shipment->tracking->sent_bytes;
    return !shipment_is_stopped(shipment);
}

static int publish(struct shipment *shipment, const char *draft)
{
    struct parcel *root = shipment->inventory.parcels[0];
    struct attrs attrs;
    int error = attrs_get(AT_FDCWD, draft, 0, &attrs);
    if (error)
        return error;
    root->tried = trace_of(&attrs);
    journal_try(shipment->journal, root);
    error = rename_to(AT_FDCWD, draft, shipment->outbox->order.destination, !root->must_be_new);
    return error ? error : sync_folder(shipment->to, ".");
}

int ship_as_zip(struct shipment *shipment)
{
    char draft[PATH_MAX];
    struct tracking *tracking = shipment->tracking;
    const struct outbox *outbox = shipment->outbox;
    const char *archive = outbox->order.destination;
    int error = shipment_reach(shipment);
    if (error || (error = draft_path(shipment, archive, ++shipment->drafts, "", draft)))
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
