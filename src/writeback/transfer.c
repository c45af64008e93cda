/* Writes a batch's items at the destination, with many requests in flight. */
#include "writeback/batch.h"

#include "sys/numbers.h"
#include "util/files.h"
#include "util/pool.h"
#include "writeback/destination.h"
#include "writeback/send.h"

#include <fcntl.h>

enum { LARGE_FILE = 32 * MIB };

/* After this many failures in a row the share is taken to be down, and the rest are not tried. */
enum { MAX_FAILURES = 128 };

/* This many new directories are held open. Each path through them would otherwise cost lookups,
 * since a client caches a name for only a second or so. */
enum { MAX_HELD = 512 };

/* The most small files of one directory that one thread sends in a row. */
enum { MAX_CHAIN = 8 };

/* After this long a large file makes way for the next batch, once the small ones are done. */
enum { TIME_SLICE = SECOND };

/* The main thread writes the plain fields between calls of pool_run. Any thread writes the atomic
 * ones, in sequentially consistent order. */
struct transfer {
    struct upload *upload;
    struct item **queue; /* of the current round */
    size_t files, chain_length;
    _Atomic size_t small_left;
    _Atomic unsigned failures, held;
    _Atomic int last_error;
    _Atomic uint32_t gap; /* a position that has failed, so that nothing after it can appear */
    usec_t began;
};

bool is_large_file(const struct upload *upload, const struct spool_entry *entry)
{
    return entry->size > LARGE_FILE && entry->occupant != OCCUPANT_SAME &&
           !upload->spool->config.lacks_rename;
}

int item_temp(const struct upload *upload, const struct item *item, char out[static PATH_MAX])
{
    const char *above = item->root->entry->path;
    return temp_path(upload, above, item->root->number, item->entry->path + strlen(above), out);
}

static struct item *parent_of(const struct item *item)
{
    return item->entry->parent->item;
}

static int held_parent(const struct item *item)
{
    return parent_of(item) ? parent_of(item)->fd : -1;
}

/* Counts the failures in a row. A name that is refused says nothing about the share. */
static void count_result(struct transfer *transfer, int error)
{
    if (!error) {
        transfer->failures = 0;
    } else if (error < 0 && !error_concerns_name(error)) {
        transfer->last_error = error;
        transfer->failures++;
    }
}

/* Returns whether the item is to be started, and if so sets its root. */
static bool may_start(struct transfer *transfer, struct item *item)
{
    struct item *parent = parent_of(item);
    if (transfer->failures >= MAX_FAILURES && !item->entry->sender)
        item->error = transfer->last_error;
    if (item->error || upload_is_stopped(transfer->upload) ||
        (parent && parent->state == ITEM_WAITING) || item->first.position > transfer->gap)
        return false;
    item->root = parent && parent->state == ITEM_WRITTEN ? parent->root : item;
    if (item->root == item)
        item->number =
            item->entry->sender ? item->entry->sender->number : ++transfer->upload->temp_count;
    return true;
}

/* A link to a directory will do, as it would for the job itself. */
static int find_dir(const struct upload *upload, struct item *item)
{
    struct attrs attrs;
    int error = attrs_get(upload->dest, item->entry->path, 0, &attrs);
    if (error || !S_ISDIR(attrs.mode))
        return error ? error : -ENOTDIR;
    item->was_there = !item->entry->is_ours;
    item->state = ITEM_ARRIVED;
    return 0;
}

int transfer_dir(const struct upload *upload, struct item *item)
{
    mode_t mode = mode_to_create(&upload->spool->config, item->entry->local.mode);
    if (mkdirat(upload->dest, item->entry->path, mode) < 0)
        return errno == EEXIST ? find_dir(upload, item) : -errno;
    item->state = ITEM_ARRIVED;
    return 0;
}

/* Whether a new directory is to be filled under a temporary name. It then appears all at once, so
 * nothing outside it may have its turn in between. An empty one goes that way too, so that it
 * appears in its turn. */
static bool goes_whole(const struct upload *upload, const struct item *item)
{
    return !upload->spool->config.lacks_rename && !upload->lacks_dir_rename &&
           (item->slots > 1 || !item->entry->children) &&
           (item->first.group == item->last.group ||
            item->last.position - item->first.position + 1 == item->slots);
}

static int make_dir(struct transfer *transfer, struct item *item)
{
    struct upload *upload = transfer->upload;
    char temp[PATH_MAX];
    struct spool_entry *entry = item->entry;
    mode_t mode = mode_to_create(&upload->spool->config, entry->local.mode);
    int error = item->root == item ? find_dir(upload, item) : -ENOENT;
    if (error != -ENOENT)
        return error;
    journal_attempt(upload->journal, entry, DIR_SIGNATURE);
    if (item->root == item && !goes_whole(upload, item))
        return transfer_dir(upload, item);
    if ((error = item_temp(upload, item, temp)) < 0)
        return error;
    int above = held_parent(item) < 0 ? upload->dest : held_parent(item);
    const char *name = held_parent(item) < 0 ? temp : basename(temp);
    if (mkdirat(above, name, mode) < 0) {
        upload->has_leftover_temps = true;
        return -errno;
    }
    if (transfer->held++ < MAX_HELD)
        item->fd = openat(above, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    item->state = ITEM_WRITTEN;
    return 0;
}

static void work_on_dir(void *context, size_t index)
{
    struct transfer *transfer = context;
    struct item *item = transfer->queue[index];
    if (!may_start(transfer, item))
        return;
    HOLD_PERMIT(transfer->upload, 0);
    item->error = make_dir(transfer, item);
    count_result(transfer, item->error);
}

static bool must_pause(const struct transfer *transfer, const struct item *item)
{
    return upload_is_stopped(transfer->upload) ||
           (item->is_large && !transfer->small_left && time_now() > transfer->began + TIME_SLICE);
}

/* A file that was sent from a private copy may differ from the local one, so the cache cannot adopt
 * it. */
static void take_result(const struct upload *upload, struct item *item, const struct sender *sender)
{
    bool may_adopt = upload->adopts && item->entry->size && !sender->is_copy;
    item->signature = signature_of(&sender->result);
    item->digest = sender->digest;
    item->arrival = may_adopt ? arrival_of(&sender->result) : (struct arrival){0};
    item->took = sender->took;
}

int transfer_in_place(struct upload *upload, struct item *item, bool may_replace)
{
    struct sender *sender = sender_new(item->entry, item->entry->path, 0);
    if (!sender)
        return -ENOMEM;
    sender->may_replace = may_replace;
    int result = SEND_MORE;
    while (result == SEND_MORE)
        result = upload_is_stopped(upload) ? UPLOAD_STOPPED : sender_step(upload, sender);
    if (result == SEND_DONE)
        take_result(upload, item, sender);
    item->fault_is_local = sender->fault_is_local;
    (void)sender_end(upload, sender, result != SEND_DONE);
    return result;
}

/* A large file keeps its sender when that is done, since its turn may come in a later batch. */
static void send_file(struct transfer *transfer, struct item *item)
{
    char temp[PATH_MAX];
    struct upload *upload = transfer->upload;
    struct spool_entry *entry = item->entry;
    item->has_no_temp = upload->spool->config.lacks_rename ||
                        (entry->occupant == OCCUPANT_SAME && item->root == item);
    if (item->has_no_temp) {
        item->state = ITEM_WRITTEN;
        return;
    }
    if (!entry->sender && (item->error = item_temp(upload, item, temp)) == 0 &&
        !(entry->sender = sender_new(entry, temp, item->number)))
        item->error = -ENOMEM;
    struct sender *sender = entry->sender;
    if (!sender)
        return;
    sender->dir = held_parent(item);
    int result = sender->is_done ? SEND_DONE : SEND_MORE;
    while (result == SEND_MORE && !must_pause(transfer, item))
        result = sender_step(upload, sender);
    if (result == SEND_DONE) {
        take_result(upload, item, sender);
        item->state = ITEM_WRITTEN;
    }
    if (item->is_large && (result == SEND_DONE || result == SEND_MORE))
        return;
    item->error = result == SEND_MORE ? 0 : result;
    item->fault_is_local = sender->fault_is_local;
    entry->sender = NULL;
    if (sender_end(upload, sender, result != SEND_DONE) < 0)
        item->root->has_partial_file = true;
}

static void work_on_file(struct transfer *transfer, struct item *item)
{
    if (may_start(transfer, item)) {
        send_file(transfer, item);
        if (item->error && item->slots)
            transfer->gap = item->first.position;
        count_result(transfer, item->fault_is_local ? 0 : item->error);
    }
    transfer->small_left -= !item->is_large;
}

/* Whether the item at `index` is in the same chain as the one before it. */
static bool follows_on(const struct transfer *transfer, size_t index)
{
    const struct item *item = transfer->queue[index];
    if (!index || item->rank % transfer->chain_length == 0)
        return false;
    const struct spool_entry *before = transfer->queue[index - 1]->entry;
    return before->parent == item->entry->parent && before->size <= MAX_REQUEST &&
           item->entry->size <= MAX_REQUEST;
}

/* Small files of one directory go one after the other, while the client still has that directory
 * cached. The thread that gets the first of a chain sends all of it. */
static void work_on_chain(void *context, size_t index)
{
    struct transfer *transfer = context;
    if (follows_on(transfer, index))
        return;
    if (transfer->queue[index]->entry->size <= MAX_REQUEST)
        limiter_hold();
    do
        work_on_file(transfer, transfer->queue[index]);
    while (++index < transfer->files && follows_on(transfer, index));
    limiter_unhold(&transfer->upload->limiter);
}

/* Syncs the directory that holds the item. */
static void work_on_sync(void *context, size_t index)
{
    const struct transfer *transfer = context;
    struct item *item = transfer->queue[index];
    struct spool_entry *dir = item->entry->parent;
    HOLD_PERMIT(transfer->upload, 0);
    item->error = held_parent(item) < 0
                      ? sync_dir(transfer->upload->dest, *dir->path ? dir->path : ".")
                      : sync_open_dir(held_parent(item));
    dir->is_unsynced = item->error;
}

/* Directories level by level, then large files, then small ones. */
static unsigned round_of(const struct item *item)
{
    const struct spool_entry *entry = item->entry;
    return S_ISDIR(entry->local.mode) ? entry->depth : UINT_MAX - item->is_large;
}

/* A client creates one name at a time in a directory, so the directories' chains alternate. */
static int by_round(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left;
    const struct item *b = *(struct item *const *)right;
    if (round_of(a) != round_of(b))
        return round_of(a) < round_of(b) ? -1 : 1;
    if (a->rank / MAX_CHAIN != b->rank / MAX_CHAIN)
        return a->rank < b->rank ? -1 : 1;
    return (a > b) - (a < b);
}

static void make_and_fill(struct transfer *transfer, size_t count)
{
    struct item **all = transfer->queue;
    size_t done = 0;
    while (done < count && S_ISDIR(all[done]->entry->local.mode)) {
        size_t end = done;
        while (end < count && round_of(all[end]) == round_of(all[done]))
            end++;
        transfer->queue = all + done;
        pool_run(end - done, UPLOAD_THREADS, work_on_dir, transfer);
        done = end;
    }
    for (size_t i = done; i < count; i++)
        transfer->small_left += !all[i]->is_large;
    transfer->queue = all + done;
    transfer->files = count - done;
    transfer->chain_length = min_u64(MAX_CHAIN, transfer->files / UPLOAD_THREADS + 1);
    pool_run(transfer->files, UPLOAD_THREADS, work_on_chain, transfer);
    transfer->queue = all;
}

/* Syncs each directory that has got a new name. If that fails, none of its new items counts as
 * arrived. */
static void sync_names(struct transfer *transfer, struct batch *batch)
{
    size_t count = 0;
    struct item *end = batch->items + batch->count;
    for (struct item *item = batch->items; item < end; item++) {
        if (item->state == ITEM_ARRIVED && !item->was_there && !item->entry->parent->is_unsynced) {
            item->entry->parent->is_unsynced = true;
            transfer->queue[count++] = item;
        }
    }
    pool_run(count, UPLOAD_THREADS, work_on_sync, transfer);
    for (struct item *item = batch->items; item < end; item++)
        if (item->state == ITEM_ARRIVED && !item->error && item->entry->parent->is_unsynced)
            item->error = -EIO;
    for (size_t i = 0; i < count; i++)
        transfer->queue[i]->entry->parent->is_unsynced = false;
}

void transfer(struct batch *batch)
{
    AUTO_FREE struct item **queue = calloc(batch->count, sizeof(struct item *));
    struct transfer transfer = {batch->upload, queue, .gap = UINT32_MAX, .began = time_now()};
    if (!transfer.queue) {
        for (size_t i = 0; i < batch->count; i++)
            batch->items[i].error = -ENOMEM;
        return;
    }
    for (size_t i = 0; i < batch->count; i++) {
        transfer.queue[i] = &batch->items[i];
        batch->items[i].is_large = is_large_file(batch->upload, batch->items[i].entry);
    }
    qsort(transfer.queue, batch->count, sizeof(struct item *), by_round);
    make_and_fill(&transfer, batch->count);
    publish_batch(batch, transfer.queue);
    sync_names(&transfer, batch);
    for (size_t i = 0; i < batch->count; i++)
        close_open(&batch->items[i].fd);
}
