#include "ship/transfer.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/pool.h"
#include "board/board.h"
#include "ship/journal.h"
#include "ship/reveal.h"
#include "ship/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_FILE = 32 * MIB };

/* After this many failures in a row the share is taken to be down, and the rest are spared it. */
enum { MOST_FAILURES = 128 };

/* New folders are held open. Each path through them would otherwise cost lookups, since a client
 * trusts a name for only a second or so. */
enum { MOST_HELD = 512, LONGEST_RUN = 8 };

/* Seconds. After that a large file makes way for the next batch, once the small ones are done. */
static const double slice = 1;

struct transfer {
    struct shipment *shipment;
    struct item **queue; /* of the current stage */
    size_t files, run_length;
    _Atomic size_t small_left;
    _Atomic unsigned failures, held;
    _Atomic int last_error;
    _Atomic uint32_t gap; /* a position that has failed, so that nothing after it can appear */
    double began;
};

bool is_large_file(const struct shipment *shipment, const struct parcel *parcel)
{
    return parcel->size > LARGE_FILE && parcel->verdict != VERDICT_SAME &&
           !shipment->outbox->order.lacks_rename;
}

int item_draft(const struct shipment *shipment, const struct item *item, char out[static PATH_MAX])
{
    const char *above = item->root->parcel->path;
    return draft_path(shipment, above, item->root->number, item->parcel->path + strlen(above), out);
}

static struct item *parent_of(const struct item *item)
{
    return item->parcel->parent->item;
}

static int held_parent(const struct item *item)
{
    return parent_of(item) ? parent_of(item)->fd : -1;
}

/* A name that is refused says nothing about the others. */
static void count_result(struct transfer *transfer, int error)
{
    if (!error) {
        transfer->failures = 0;
    } else if (error < 0 && !error_concerns_name(error)) {
        transfer->last_error = error;
        transfer->failures++;
    }
}

/* Finds the item its root, unless it is not to be started. */
static bool may_start(struct transfer *transfer, struct item *item)
{
    struct item *parent = parent_of(item);
    if (transfer->failures >= MOST_FAILURES && !item->parcel->upload)
        item->error = transfer->last_error;
    if (item->error || shipment_is_stopped(transfer->shipment) ||
        (parent && parent->state == ITEM_WAITING) || item->first.position > transfer->gap)
        return false;
    item->root = parent && parent->state == ITEM_DRAFTED ? parent->root : item;
    if (item->root == item)
        item->number =
            item->parcel->upload ? item->parcel->upload->number : ++transfer->shipment->drafts;
    return true;
}

/* A link to a folder will do, as it would for the job itself. */
static int find_folder(const struct shipment *shipment, struct item *item)
{
    struct attrs attrs;
    int error = attrs_get(shipment->to, item->parcel->path, 0, &attrs);
    if (error || !S_ISDIR(attrs.mode))
        return error ? error : -ENOTDIR;
    item->was_there = !item->parcel->is_ours;
    item->state = ITEM_ARRIVED;
    return 0;
}

int transfer_folder(const struct shipment *shipment, struct item *item)
{
    mode_t mode = mode_to_create(&shipment->outbox->order, item->parcel->local.mode);
    if (mkdirat(shipment->to, item->parcel->path, mode) < 0)
        return errno == EEXIST ? find_folder(shipment, item) : -errno;
    item->state = ITEM_ARRIVED;
    return 0;
}

/* Whether a new folder is to be filled under a temporary name. It then appears all at once, so
 * nothing outside it may have its turn in between. An empty one gets its turn that way. */
static bool goes_whole(const struct shipment *shipment, const struct item *item)
{
    return !shipment->outbox->order.lacks_rename && !shipment->lacks_folder_rename &&
           (item->places > 1 || !item->parcel->children) &&
           (item->first.wave == item->last.wave ||
            item->last.position - item->first.position + 1 == item->places);
}

static int make_folder(struct transfer *transfer, struct item *item)
{
    struct shipment *shipment = transfer->shipment;
    char draft[PATH_MAX];
    struct parcel *parcel = item->parcel;
    mode_t mode = mode_to_create(&shipment->outbox->order, parcel->local.mode);
    int error = item->root == item ? find_folder(shipment, item) : -ENOENT;
    if (error != -ENOENT)
        return error;
    parcel->tried = FOLDER_TRACE;
    journal_try(shipment->journal, parcel);
    if (item->root == item && !goes_whole(shipment, item))
        return transfer_folder(shipment, item);
    if ((error = item_draft(shipment, item, draft)) < 0)
        return error;
    int above = held_parent(item) < 0 ? shipment->to : held_parent(item);
    const char *name = held_parent(item) < 0 ? draft : basename(draft);
    if (mkdirat(above, name, mode) < 0) {
        shipment->is_littered = true;
        return -errno;
    }
    if (transfer->held++ < MOST_HELD)
        item->fd = openat(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    item->state = ITEM_DRAFTED;
    return 0;
}

static void work_on_folder(void *context, size_t index)
{
    struct transfer *transfer = context;
    struct item *item = transfer->queue[index];
    if (!may_start(transfer, item))
        return;
    struct turn turn = pace_enter(&transfer->shipment->pace, 0);
    item->error = make_folder(transfer, item);
    pace_leave(&transfer->shipment->pace, turn);
    count_result(transfer, item->error);
}

static bool must_pause(const struct transfer *transfer, bool is_large)
{
    return shipment_is_stopped(transfer->shipment) ||
           (is_large && !transfer->small_left && clock_now() > transfer->began + slice);
}

/* A file that differs from the local one cannot become the cache's copy. */
static void take_result(const struct shipment *shipment, struct item *item,
                        const struct upload *upload)
{
    bool may_keep = shipment->keeps && item->parcel->size && !upload->is_copy;
    item->trace = trace_of(&upload->result);
    item->digest = upload->digest;
    item->landing = may_keep ? landing_of(&upload->result) : (struct landing){0};
    item->took = upload->took;
}

int transfer_in_place(struct shipment *shipment, struct item *item, bool may_replace)
{
    struct upload *upload = upload_new(item->parcel, item->parcel->path, 0);
    if (!upload)
        return -ENOMEM;
    upload->may_replace = may_replace;
    int status = UPLOAD_GOES_ON;
    while (status == UPLOAD_GOES_ON)
        status = shipment_is_stopped(shipment) ? SHIP_STOPPED : upload_step(shipment, upload);
    if (status == UPLOAD_DONE)
        take_result(shipment, item, upload);
    item->fault_is_local = upload->fault_is_local;
    (void)upload_end(shipment, upload, status != UPLOAD_DONE);
    return status;
}

/* A large file keeps its upload when that is done, since its turn may come in a later batch. */
static void send_file(struct transfer *transfer, struct item *item, bool is_large)
{
    char draft[PATH_MAX];
    struct shipment *shipment = transfer->shipment;
    struct parcel *parcel = item->parcel;
    item->has_no_draft = shipment->outbox->order.lacks_rename ||
                         (parcel->verdict == VERDICT_SAME && item->root == item);
    if (item->has_no_draft) {
        item->state = ITEM_DRAFTED;
        return;
    }
    if (!parcel->upload && (item->error = item_draft(shipment, item, draft)) == 0 &&
        !(parcel->upload = upload_new(parcel, draft, item->number)))
        item->error = -ENOMEM;
    struct upload *upload = parcel->upload;
    if (!upload)
        return;
    upload->folder = held_parent(item);
    int status = upload->is_done ? UPLOAD_DONE : UPLOAD_GOES_ON;
    while (status == UPLOAD_GOES_ON && !must_pause(transfer, is_large))
        status = upload_step(shipment, upload);
    if (status == UPLOAD_DONE) {
        take_result(shipment, item, upload);
        item->state = ITEM_DRAFTED;
    }
    if (is_large && (status == UPLOAD_DONE || status == UPLOAD_GOES_ON))
        return;
    item->error = status == UPLOAD_GOES_ON ? 0 : status;
    item->fault_is_local = upload->fault_is_local;
    parcel->upload = NULL;
    if (!upload_end(shipment, upload, status != UPLOAD_DONE))
        item->root->is_spoiled = true;
}

static void work_on_file(struct transfer *transfer, struct item *item)
{
    bool is_large = item->is_large;
    if (may_start(transfer, item)) {
        send_file(transfer, item, is_large);
        if (item->error && item->places)
            transfer->gap = item->first.position;
        count_result(transfer, item->fault_is_local ? 0 : item->error);
    }
    transfer->small_left -= !is_large;
}

static bool follows_on(const struct transfer *transfer, size_t index)
{
    const struct item *item = transfer->queue[index];
    if (!index || item->rank % transfer->run_length == 0)
        return false;
    const struct parcel *before = transfer->queue[index - 1]->parcel;
    return before->parent == item->parcel->parent && before->size <= MAX_REQUEST &&
           item->parcel->size <= MAX_REQUEST;
}

/* Small neighbours go one after the other, while the client still knows their folder. */
static void work_on_run(void *context, size_t index)
{
    struct transfer *transfer = context;
    if (follows_on(transfer, index))
        return;
    if (transfer->queue[index]->parcel->size <= MAX_REQUEST)
        pace_hold_place();
    do
        work_on_file(transfer, transfer->queue[index]);
    while (++index < transfer->files && follows_on(transfer, index));
    pace_yield_place(&transfer->shipment->pace);
}

/* The item stands for its folder. */
static void work_on_sync(void *context, size_t index)
{
    const struct transfer *transfer = context;
    struct shipment *shipment = transfer->shipment;
    struct parcel *folder = transfer->queue[index]->parcel->parent;
    struct turn turn = pace_enter(&shipment->pace, 0);
    int held = held_parent(transfer->queue[index]);
    transfer->queue[index]->error =
        held < 0 ? sync_folder(shipment->to, *folder->path ? folder->path : ".")
                 : sync_open_folder(held);
    folder->is_unsynced = transfer->queue[index]->error;
    pace_leave(&shipment->pace, turn);
}

/* Folders level by level, then large files, then small ones. */
static unsigned stage_of(const struct item *item)
{
    const struct parcel *parcel = item->parcel;
    return S_ISDIR(parcel->local.mode) ? parcel->depth : UINT_MAX - item->is_large;
}

/* A client makes one name at a time in a folder, so folders take turns. */
static int by_stage(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left;
    const struct item *b = *(struct item *const *)right;
    if (stage_of(a) != stage_of(b))
        return stage_of(a) < stage_of(b) ? -1 : 1;
    if (a->rank / LONGEST_RUN != b->rank / LONGEST_RUN)
        return a->rank < b->rank ? -1 : 1;
    return (a > b) - (a < b);
}

static void make_and_fill(struct transfer *transfer, size_t count)
{
    struct item **all = transfer->queue;
    size_t done = 0;
    while (done < count && S_ISDIR(all[done]->parcel->local.mode)) {
        size_t end = done;
        while (end < count && stage_of(all[end]) == stage_of(all[done]))
            end++;
        transfer->queue = all + done;
        pool_run(end - done, SHIP_THREADS, work_on_folder, transfer);
        done = end;
    }
    for (size_t i = done; i < count; i++)
        transfer->small_left += !all[i]->is_large;
    transfer->queue = all + done;
    transfer->files = count - done;
    transfer->run_length = min_u64(LONGEST_RUN, transfer->files / SHIP_THREADS + 1);
    pool_run(transfer->files, SHIP_THREADS, work_on_run, transfer);
    transfer->queue = all;
}

static void sync_names(struct transfer *transfer, struct batch *batch)
{
    size_t count = 0;
    struct item *end = batch->items + batch->count;
    for (struct item *item = batch->items; item < end; item++) {
        if (item->state == ITEM_ARRIVED && !item->was_there && !item->parcel->parent->is_unsynced) {
            item->parcel->parent->is_unsynced = true;
            transfer->queue[count++] = item;
        }
    }
    pool_run(count, SHIP_THREADS, work_on_sync, transfer);
    for (struct item *item = batch->items; item < end; item++)
        if (item->state == ITEM_ARRIVED && !item->error && item->parcel->parent->is_unsynced)
            item->error = -EIO;
    for (size_t i = 0; i < count; i++)
        transfer->queue[i]->parcel->parent->is_unsynced = false;
}

void transfer(struct batch *batch)
{
    struct transfer transfer = {batch->shipment, calloc(batch->count, sizeof(struct item *)),
                                .gap = UINT32_MAX, .began = clock_now()};
    if (!transfer.queue) {
        for (size_t i = 0; i < batch->count; i++)
            batch->items[i].error = -ENOMEM;
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        transfer.queue[i] = &batch->items[i];
        batch->items[i].is_large = is_large_file(batch->shipment, batch->items[i].parcel);
    }
    qsort(transfer.queue, batch->count, sizeof(struct item *), by_stage);
    make_and_fill(&transfer, batch->count);
    reveal(batch, transfer.queue);
    sync_names(&transfer, batch);
    for (size_t i = 0; i < batch->count; i++)
        close_open(&batch->items[i].fd);
    free(transfer.queue);
}
