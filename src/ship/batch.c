/* Choosing a batch, and taking in how it went. transfer.c does the work between. */
#include "ship/batch.h"

#include "base/clock.h"
#include "board/board.h"
#include "ship/inspect.h"
#include "ship/journal.h"
#include "ship/transfer.h"
#include "ship/upload.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_FILES = 4096,
    MOST_ITEMS = 4 * MOST_FILES, /* more than the deepest path needs */
    MOST_BYTES = 1024 * MIB,
    MOST_SECONDS = 5, /* at a given rate */
    MOST_LARGE = 8,
    REST_FACTOR = 10, /* a file that is rewritten all the time takes a tenth of the link */
    MOST_DOUBLINGS = 5,
};

struct choice {
    struct batch *batch;
    double now;
    uint64_t files, bytes, large, most_bytes;
};

static struct item *enlist(struct batch *batch, struct parcel *parcel)
{
    if (!parcel->item) {
        parcel->item = &batch->items[batch->count++];
        *parcel->item = (struct item){parcel, .fd = -1, .rank = parcel->parent->enlisted++};
    }
    return parcel->item;
}

/* Nothing goes into a folder that has just failed, or whose name is still a file's there. */
static bool has_way(const struct parcel *parcel)
{
    for (const struct parcel *above = parcel->parent; above; above = above->parent)
        if (!S_ISDIR(above->local.mode) || parcel_has_changed_kind(above) ||
            (above->failures && above->not_before > clock_now()))
            return false;
    return true;
}

static void enlist_folders(struct batch *batch, const struct parcel *parcel, uint32_t files)
{
    for (struct parcel *above = parcel->parent; above && parcel_is_pending(above);
         above = above->parent)
        enlist(batch, above)->files += files;
}

/* Where it cannot be told, a file waits for the end of the job. */
static bool is_closed(const struct batch *batch, const struct parcel *parcel)
{
    int writers =
        S_ISREG(parcel->local.mode) ? file_has_writer(batch->shipment->from, parcel->path) : 0;
    return writers == 0 || (writers < 0 && batch->is_final) || batch->takes_open_files;
}

static bool is_due(const struct choice *choice, const struct parcel *parcel)
{
    const struct batch *batch = choice->batch;
    bool rests = !batch->is_final && choice->now < parcel->sent_at + parcel->rest &&
                 batch->shipment->inventory.vanished_at < parcel->sent_at;
    return !rests && !parcel->is_held && (!parcel->is_last || batch->takes_last) &&
           (parcel->not_before <= choice->now || (batch->is_final && !isinf(parcel->not_before))) &&
           !parcel_has_changed_kind(parcel) && has_way(parcel);
}

static void consider(struct choice *choice, struct parcel *parcel)
{
    struct batch *batch = choice->batch;
    bool is_large = parcel->size > LARGE_FILE;
    bool has_room = batch->count + parcel->depth < MOST_ITEMS &&
                    (is_large ? choice->large < MOST_LARGE
                              : choice->files < MOST_FILES && choice->bytes < choice->most_bytes);
    batch->waiting += parcel->failures > 0;
    if (!has_room || !is_due(choice, parcel) || !is_closed(batch, parcel))
        return;
    bool is_small = !is_large && !S_ISDIR(parcel->local.mode);
    enlist_folders(batch, parcel, is_small);
    if (is_large && parcel_is_pending(parcel->parent)) /* it would hold up its folder's rename */
        return;
    enlist(batch, parcel);
    choice->large += is_large;
    choice->files += is_small;
    choice->bytes += is_small ? parcel->size : 0;
}

static void abandon(struct shipment *shipment, struct parcel *parcel)
{
    if (shipment_reach(shipment) < 0)
        shipment->is_littered = true;
    (void)upload_end(shipment, parcel->upload, shipment->to >= 0);
    parcel->upload = NULL;
}

void batch_abandon(struct shipment *shipment)
{
    for (size_t i = 0; i < shipment->inventory.count; i++)
        if (shipment->inventory.parcels[i]->upload)
            abandon(shipment, shipment->inventory.parcels[i]);
}

static void choose(struct batch *batch)
{
    struct shipment *shipment = batch->shipment;
    const struct inventory *inventory = &shipment->inventory;
    uint64_t rate = min_u64(shipment->pace.rate, MOST_BYTES);
    struct choice choice = {batch, clock_now(),
                            .most_bytes =
                                rate ? min_u64(rate * MOST_SECONDS, MOST_BYTES) : MOST_BYTES};
    for (size_t i = 1; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        if (parcel->upload && parcel->upload->version.fingerprint != parcel->local.fingerprint)
            abandon(shipment, parcel);
        if (parcel->upload) {
            enlist(batch, parcel);
            choice.large++;
        }
    }
    for (size_t i = 1; i < inventory->count; i++)
        if (!inventory->parcels[i]->upload && parcel_is_pending(inventory->parcels[i]))
            consider(&choice, inventory->parcels[i]);
}

static void take_arrival(struct batch *batch, const struct item *item)
{
    struct parcel *parcel = item->parcel;
    parcel->sent = parcel->local;
    parcel->digest = item->digest;
    parcel->trace = parcel->tried ? parcel->tried : parcel->trace;
    parcel->tried = 0;
    parcel->landing = item->landing;
    parcel->is_ours = !item->was_there;
    parcel->must_be_new = false;
    parcel->failures = 0;
    parcel->sent_at = clock_now();
    parcel->rest = REST_FACTOR * item->took;
    journal_note(batch->shipment->journal, parcel);
    batch->arrivals++;
}

static void take_failure(struct batch *batch, const struct item *item)
{
    struct parcel *parcel = item->parcel;
    const struct outbox *outbox = batch->shipment->outbox;
    if (item->error < 0 && !batch->error)
        batch->error = shipment_fail(
            batch->shipment, item->error,
            item->fault_is_local ? outbox->local : outbox->order.destination, parcel->path);
    parcel->not_before = batch->is_final ? INFINITY : clock_now() + (1U << parcel->failures);
    if (item->error < 0 && parcel->failures < MOST_DOUBLINGS)
        parcel->failures++;
    /* Another job may have removed a folder that we took to be there. */
    for (struct parcel *above = parcel->parent;
         item->error == -ENOENT && above->parent && !above->item; above = above->parent)
        above->sent = (struct version){0};
}

bool batch_run(struct batch *batch)
{
    batch->count = batch->waiting = 0;
    if (!(batch->items = calloc(MOST_ITEMS + MOST_LARGE, sizeof *batch->items))) {
        batch->error = shipment_fail(batch->shipment, -ENOMEM, batch->shipment->outbox->local, "");
        return false;
    }
    choose(batch);
    int error = batch->count ? shipment_reach(batch->shipment) : 0;
    if (batch->count && !error)
        transfer(batch);
    for (struct item *item = batch->items; item < batch->items + batch->count; item++) {
        if (item->error)
            take_failure(batch, item);
        else if (item->state == ITEM_ARRIVED)
            take_arrival(batch, item);
    }
    for (struct item *item = batch->items; item < batch->items + batch->count; item++) {
        item->parcel->item = NULL;
        item->parcel->parent->enlisted = 0;
    }
    free(batch->items);
    batch->items = NULL;
    if (error && !batch->error)
        batch->error = error;
    return batch->count && !error;
}
