/* Choosing a batch, and taking in how it went. transfer.c does the work between. */
#include "writeback/batch.h"

#include "shm/shm.h"
#include "util/clock.h"
#include "writeback/conflicts.h"
#include "writeback/file_upload.h"
#include "writeback/inspect.h"
#include "writeback/journal.h"
#include "writeback/sequence.h"
#include "writeback/transfer.h"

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

/* Seconds after which a change is sure to move a ctime that has fractions. */
static const double tick = 0.02;

struct choice {
    struct batch *batch;
    double now;
    uint64_t files, bytes, large, most_bytes;
    uint32_t position; /* the last in the order that has been given out */
    struct wave wave;
    bool is_ahead; /* something earlier will not appear in this batch, so nothing further may */
};

/* Directories that the destination lacks come first.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static struct item *enlist(struct batch *batch, struct parcel *parcel)
{
    if (parcel->item)
        return parcel->item;
    if (parcel_is_pending(parcel->parent))
        (void)enlist(batch, parcel->parent);
    parcel->item = &batch->items[batch->count++];
    *parcel->item = (struct item){parcel, .fd = -1, .rank = parcel->parent->enlisted++};
    return parcel->item;
}

static void give_place(struct choice *choice, struct parcel *parcel)
{
    wave_add(&choice->wave, parcel);
    struct place place = {++choice->position, choice->wave.number};
    for (struct item *item = enlist(choice->batch, parcel); item;
         item = item->parcel->parent->item) {
        if (!item->places++)
            item->first = place;
        item->last = place;
    }
}

/* Nothing goes that has just failed or is in conflict, or whose name is still that of another kind
 * of thing there; nor into a directory of which that is so. */
static bool has_way(const struct choice *choice, const struct parcel *parcel)
{
    for (const struct parcel *above = parcel; above->parent; above = above->parent)
        if (!above->local.mode || parcel_has_changed_kind(above) || above->retry_at > choice->now ||
            conflict_holds(choice->batch->upload, above))
            return false;
    return true;
}

/* What was changed before a parcel has surely been seen only by a later scan than the one that saw
 * the parcel, since a scan takes time. */
static bool is_due(const struct choice *choice, const struct parcel *parcel)
{
    const struct inventory *inventory = &choice->batch->upload->inventory;
    bool rests =
        choice->now < parcel->sent_at + parcel->rest && inventory->vanished_at < parcel->sent_at;
    return choice->batch->is_final ||
           (!rests && parcel->settled_at <= choice->now && parcel->changed_in < inventory->scans);
}

/* A file that a due one waits for goes along, even if it has not settled, once its name has been
 * judged and its next change is sure to show. */
static bool may_go_along(const struct choice *choice, const struct parcel *parcel)
{
    double age = clock_seconds(CLOCK_REALTIME) - (double)parcel->changed / 1e9;
    return choice->batch->is_final || parcel->settled_at <= choice->now ||
           (parcel->changed % 1000000000 && age > tick &&
            parcel->appeared_in < choice->batch->upload->inventory.scans);
}

static bool take_small(struct choice *choice, struct parcel *parcel)
{
    if (choice->files >= MOST_FILES || choice->bytes >= choice->most_bytes)
        return false;
    give_place(choice, parcel);
    choice->files++;
    choice->bytes += parcel->size;
    return true;
}

/* Large files are uploaded side by side, each as soon as there is room, and then wait their turn.
 * A new directory is made first, since a file that takes several batches cannot lie in a draft. */
static bool take_large(struct choice *choice, struct parcel *parcel)
{
    bool is_done = parcel->file_upload && parcel->file_upload->is_done;
    if (parcel_is_pending(parcel->parent))
        (void)enlist(choice->batch, parcel->parent);
    else if (!choice->is_ahead)
        give_place(choice, parcel);
    else if (!is_done)
        (void)enlist(choice->batch, parcel);
    choice->is_ahead |= !is_done || !parcel->item;
    return ++choice->large < MOST_LARGE;
}

/* A file that is open for writing was not closed ahead of anything, and is passed over. Where that
 * cannot be told, all waits for the end of the job. Returns whether to go on. */
static bool consider(struct choice *choice, struct parcel *parcel)
{
    struct batch *batch = choice->batch;
    bool is_large = is_large_file(batch->upload, parcel);
    if (choice->is_ahead && !is_large)
        return true;
    int writers = S_ISREG(parcel->local.mode) && !batch->takes_open_files
                      ? file_has_writer(batch->upload->from, parcel->path)
                      : 0;
    if (writers > 0)
        return true;
    if ((writers < 0 && !batch->is_final) || !has_way(choice, parcel) ||
        !may_go_along(choice, parcel)) {
        batch->is_held_up = true;
        return false;
    }
    return batch->count + parcel->depth < MOST_ITEMS &&
           (is_large ? take_large : take_small)(choice, parcel);
}

/* These hold only files that are open or go last. */
static void take_dirs(const struct choice *choice)
{
    struct batch *batch = choice->batch;
    const struct inventory *inventory = &batch->upload->inventory;
    for (size_t i = 1; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        if (S_ISDIR(parcel->local.mode) && parcel_is_pending(parcel) && parcel->children &&
            (!parcel->is_last || batch->takes_last) && is_due(choice, parcel) &&
            has_way(choice, parcel) && batch->count + parcel->depth < MOST_ITEMS)
            (void)enlist(batch, parcel);
    }
}

static void abandon(struct upload *upload, struct parcel *parcel)
{
    if (upload_reach(upload) < 0)
        upload->is_littered = true;
    (void)file_upload_end(upload, parcel->file_upload, upload->to >= 0);
    parcel->file_upload = NULL;
}

void batch_abandon(struct upload *upload)
{
    for (size_t i = 0; i < upload->inventory.count; i++)
        if (upload->inventory.parcels[i]->file_upload)
            abandon(upload, upload->inventory.parcels[i]);
}

/* False if memory runs out. */
static bool choose(struct batch *batch)
{
    struct upload *upload = batch->upload;
    const struct inventory *inventory = &upload->inventory;
    uint64_t rate = min_u64(upload->pace.rate, MOST_BYTES);
    struct choice choice = {
        batch, clock_now(), .wave.is_unordered = upload->spool->order.lacks_rename,
        .most_bytes = rate ? min_u64(rate * MOST_SECONDS, MOST_BYTES) : MOST_BYTES};
    for (size_t i = 1; i < inventory->count; i++) {
        struct parcel *parcel = inventory->parcels[i];
        if (parcel->file_upload &&
            (parcel->file_upload->version.fingerprint != parcel->local.fingerprint ||
             !is_large_file(upload, parcel)))
            abandon(upload, parcel);
    }
    struct parcel **sequence;
    size_t count;
    bool fine = sequence_of(batch, &sequence, &count);
    while (count && !is_due(&choice, sequence[count - 1]))
        count--;
    for (size_t i = 0; fine && i < count && consider(&choice, sequence[i]);)
        i++;
    free(sequence);
    if (fine && !batch->count && !batch->is_held_up)
        take_dirs(&choice);
    return fine;
}

static void take_arrival(struct batch *batch, const struct item *item)
{
    struct parcel *parcel = item->parcel;
    parcel->sent = parcel->local;
    parcel->digest = item->was_there ? 0 : item->digest;
    parcel->trace = item->was_there ? 0 : S_ISDIR(parcel->local.mode) ? DIR_TRACE : item->trace;
    parcel->tried = 0;
    parcel->landing = item->landing;
    parcel->is_ours = parcel->is_exclusive = !item->was_there;
    parcel->parent->is_exclusive &= !item->was_there;
    parcel->verdict = VERDICT_NONE;
    parcel->failures = 0;
    parcel->sent_at = clock_now();
    parcel->rest = REST_FACTOR * item->took;
    journal_note(batch->upload->journal, parcel);
    batch->arrivals++;
}

static void take_failure(struct batch *batch, const struct item *item)
{
    struct parcel *parcel = item->parcel;
    const struct spool *spool = batch->upload->spool;
    if (item->error == UPLOAD_CONFLICT) {
        parcel->parent->is_exclusive = false;
        batch->has_conflict = true;
        return;
    }
    parcel->verdict = VERDICT_NONE;
    if (item->error < 0 && !batch->error)
        batch->error = upload_fail(batch->upload, item->error,
                                   item->fault_is_local ? spool->local : spool->order.destination,
                                   parcel->path);
    bool needs_change = item->error == UPLOAD_NAMES_LOCAL;
    parcel->retry_at =
        batch->is_final || needs_change ? INFINITY : clock_now() + (1U << parcel->failures);
    if (needs_change)
        parcel->failures = 0;
    else if (item->error < 0 && parcel->failures < MOST_DOUBLINGS)
        parcel->failures++;
    /* Another job may have removed a directory that we took to be there. */
    for (struct parcel *above = parcel->parent;
         item->error == -ENOENT && above->parent && !above->item; above = above->parent)
        above->sent = (struct version){0};
}

bool batch_run(struct batch *batch)
{
    batch->count = 0;
    batch->is_held_up = batch->has_conflict;
    if (batch->has_conflict)
        return false;
    if (!(batch->items = calloc(MOST_ITEMS, sizeof *batch->items)) || !choose(batch))
        batch->error = upload_fail(batch->upload, -ENOMEM, batch->upload->spool->local, "");
    int error = batch->count ? upload_reach(batch->upload) : 0;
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
    if (batch->has_conflict)
        error = conflicts_report(batch->upload);
    if (error && !batch->error)
        batch->error = error;
    return batch->count && !error;
}
