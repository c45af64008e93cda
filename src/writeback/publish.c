/* Gives a batch's items their final names, in the order of batch.h. */
#include "writeback/batch.h"

#include "util/files.h"
#include "util/pool.h"
#include "writeback/conflicts.h"
#include "writeback/destination.h"
#include "writeback/send.h"

#include <fcntl.h>

/* Roots that need not wait for one another, unless they share a directory. Any thread may set
 * `has_failed`, which stops the others. */
struct step {
    struct upload *upload;
    struct item **roots;
    size_t count;
    _Atomic bool has_failed;
};

static void discard_temp(struct upload *upload, struct item *item)
{
    char temp[PATH_MAX];
    if (!item->has_no_temp && item_temp(upload, item, temp) == 0 && temp_discard(upload, temp) < 0)
        item->root->has_partial_file = true;
}

/* If the run dies just after the rename, the journal must show that the file is ours. */
static void note_attempt(const struct upload *upload, const struct item *item)
{
    if (!S_ISDIR(item->entry->local.mode))
        journal_attempt(upload->journal, item->entry, item->signature);
}

static int rename_temp(struct upload *upload, struct item *item, bool may_replace)
{
    char temp[PATH_MAX];
    (void)item_temp(upload, item, temp);
    note_attempt(upload, item);
    HOLD_PERMIT(upload, 0);
    return rename_to(upload->dest, temp, item->entry->path, may_replace);
}

/* The destination already has the bytes that the job wrote, so its file only gets the job's times
 * and mode. It stays someone else's: this run will neither replace nor remove it. */
static void accept_same(const struct upload *upload, struct item *item)
{
    struct stat here;
    const char *path = item->entry->path;
    item->was_there = true;
    item->arrival = (struct arrival){0};
    if (fstatat(upload->local, path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    (void)utimensat(upload->dest, path, (struct timespec[]){here.st_atim, here.st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    if (S_ISREG(here.st_mode) && !mode_is_usual(&upload->spool->config, here.st_mode))
        (void)fchmodat(upload->dest, path, here.st_mode & 07777, 0);
}

/* Checks the name again just before it is taken. */
static int recheck(struct upload *upload, struct item *item)
{
    HOLD_PERMIT(upload, 0);
    int error = conflicts_check(upload, item->entry);
    if (!error && item->entry->occupant == OCCUPANT_SAME)
        accept_same(upload, item);
    return error;
}

/* Returns -EEXIST if the name is taken and it may not replace. */
static int put_file(struct upload *upload, struct item *item, bool may_replace)
{
    if (upload->spool->config.lacks_rename)
        return transfer_in_place(upload, item, may_replace);
    if (item->has_no_temp) /* the destination no longer has the same bytes */
        return SEND_OUTDATED;
    int error = rename_temp(upload, item, may_replace);
    if (error == -EEXIST)
        journal_attempt(upload->journal, item->entry, 0);
    return error;
}

/* Returns 0, SEND_OUTDATED or an error. */
static int publish_file(struct upload *upload, struct item *item)
{
    struct spool_entry *entry = item->entry;
    if (upload->replaces_all)
        return put_file(upload, item, true);
    if (!entry->sent.mode && entry->occupant <= OCCUPANT_NONE) {
        int error = put_file(upload, item, false);
        if (error != -EEXIST)
            return error;
    }
    int error = recheck(upload, item);
    if (error || item->was_there)
        return error;
    if (conflict_holds(upload, entry))
        return UPLOAD_CONFLICT;
    return put_file(upload, item, entry->occupant != OCCUPANT_NONE);
}

/* Sets the item's outcome, and returns `error`. */
static int conclude(struct item *item, int error, usec_t began)
{
    item->state = error ? ITEM_WAITING : ITEM_ARRIVED;
    item->error = error;
    item->arrival.appeared = began;
    return error;
}

/* Moves the contents of a temporary directory out one by one, when it cannot be renamed whole. */
static int merge_dir(struct upload *upload, struct item *root)
{
    int error = 0;
    for (struct item *item = root; item; item = item->next) {
        close_open(&item->fd);
        if (item->state == ITEM_WRITTEN && !S_ISDIR(item->entry->local.mode))
            journal_attempt(upload->journal, item->entry, 0);
    }
    for (struct item *item = root; !error && item; item = item->next) {
        usec_t began = time_now();
        if (item->state != ITEM_WRITTEN)
            continue;
        bool is_dir = S_ISDIR(item->entry->local.mode);
        item->is_renamed = !is_dir;
        error =
            conclude(item, is_dir ? transfer_dir(upload, item) : publish_file(upload, item), began);
    }
    discard_temp(upload, root);
    return error;
}

static int publish_dir(struct upload *upload, struct item *root)
{
    usec_t began = time_now();
    for (const struct item *item = root->next; item; item = item->next)
        if (item->state == ITEM_WRITTEN)
            note_attempt(upload, item);
    int error = root->has_partial_file ? -EIO : rename_temp(upload, root, false);
    bool is_taken = error == -EEXIST || error == -ENOTEMPTY || error == -ENOTDIR;
    bool is_refused = error_is_unsupported(error) || error == -EXDEV || error == -EMFILE;
    if (is_refused) /* gcsfuse gives EMFILE for a directory that holds too much */
        upload->lacks_dir_rename = true;
    if (is_taken || is_refused)
        return merge_dir(upload, root);
    for (struct item *item = root; item; item = item->next)
        if (item->state == ITEM_WRITTEN)
            (void)conclude(item, error, began);
    if (error)
        discard_temp(upload, root);
    return error;
}

static int publish_root(struct upload *upload, struct item *root)
{
    struct spool_entry *entry = root->entry;
    usec_t began = time_now();
    if (S_ISDIR(entry->local.mode))
        return publish_dir(upload, root);
    if (entry->sender)
        (void)sender_end(upload, entry->sender, false);
    entry->sender = NULL;
    root->is_renamed = true;
    int error = publish_file(upload, root);
    if (error || root->was_there)
        discard_temp(upload, root);
    return conclude(root, error, began);
}

/* Whether a root is published by the same thread as the one before it. A client renames one file at
 * a time in a directory anyway, so keeping their order costs nothing. Without rename it would mean
 * one upload at a time, so a group then has files of one pattern, which go in any order. */
static bool follows_on(const struct step *step, size_t index)
{
    return index > 0 && index < step->count && !step->upload->spool->config.lacks_rename &&
           step->roots[index]->entry->parent == step->roots[index - 1]->entry->parent;
}

static void work_on_dir(void *context, size_t index)
{
    struct step *step = context;
    if (follows_on(step, index))
        return;
    do
        if (step->has_failed || publish_root(step->upload, step->roots[index]) != 0)
            step->has_failed = true;
    while (follows_on(step, ++index));
}

static int by_position(const void *left, const void *right)
{
    uint32_t a = (*(struct item *const *)left)->first.position;
    uint32_t b = (*(struct item *const *)right)->first.position;
    return (a > b) - (a < b);
}

static int by_dir(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)(*(struct item *const *)left)->entry->parent;
    uintptr_t b = (uintptr_t)(*(struct item *const *)right)->entry->parent;
    return a != b ? (a > b) - (a < b) : by_position(left, right);
}

static bool is_within(const struct item *item, uint32_t group)
{
    return item->first.group == group && item->last.group == group;
}

static void publish_in_steps(struct upload *upload, struct item **roots, size_t count)
{
    qsort(roots, count, sizeof(struct item *), by_position);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        uint32_t group = roots[first]->first.group;
        while (end < count && is_within(roots[first], group) && is_within(roots[end], group))
            end++;
        struct step step = {upload, roots + first, end - first, false};
        qsort(step.roots, step.count, sizeof(struct item *), by_dir);
        pool_run(step.count, UPLOAD_THREADS, work_on_dir, &step);
        if (step.has_failed)
            return;
    }
}

/* A rename moves the ctime, which is part of the cache's key for a file. */
static void refresh_arrival(struct upload *upload, struct item *item)
{
    struct attrs attrs;
    HOLD_PERMIT(upload, 0);
    int error = attrs_get(upload->dest, item->entry->path, AT_SYMLINK_NOFOLLOW, &attrs);
    bool is_same =
        !error && attrs.id.ino == item->arrival.ino && signature_of(&attrs) == item->signature;
    usec_t appeared = item->arrival.appeared;
    item->arrival = is_same ? arrival_of(&attrs) : (struct arrival){0};
    item->arrival.appeared = appeared;
}

static void finish_item(void *context, size_t index)
{
    const struct step *step = context;
    struct item *item = step->roots[index];
    (item->state == ITEM_WRITTEN ? discard_temp : refresh_arrival)(step->upload, item);
}

/* Returns the first position whose item has not been written, and links the items of each root. A
 * directory that also holds files from beyond that position appears without them. */
static uint32_t cut_at_gap(struct batch *batch)
{
    struct item *end = batch->items + batch->count;
    uint32_t gap = UINT32_MAX;
    for (const struct item *item = batch->items; item < end; item++)
        if (item->slots && item->state == ITEM_WAITING && item->first.position < gap)
            gap = item->first.position;
    for (struct item *item = end; item-- > batch->items;) {
        if (item->state != ITEM_WRITTEN || item->root == item)
            continue;
        item->next = item->root->next;
        item->root->next = item;
        if (!S_ISDIR(item->entry->local.mode) && item->first.position > gap &&
            item->root->first.position < gap) {
            discard_temp(batch->upload, item);
            item->state = ITEM_WAITING;
        }
    }
    return gap;
}

void publish_batch(struct batch *batch, struct item **roots)
{
    struct upload *upload = batch->upload;
    struct item *end = batch->items + batch->count;
    uint32_t gap = cut_at_gap(batch);
    size_t count = 0;
    for (struct item *item = batch->items; item < end; item++)
        if (item->root == item && item->state == ITEM_WRITTEN && item->slots &&
            item->first.position < gap)
            roots[count++] = item;
    publish_in_steps(upload, roots, count);
    count = 0;
    for (struct item *item = batch->items; item < end; item++)
        if ((item->root == item && item->state == ITEM_WRITTEN && !item->entry->sender) ||
            (item->state == ITEM_ARRIVED && item->is_renamed && item->arrival.ino))
            roots[count++] = item;
    pool_run(count, UPLOAD_THREADS, finish_item, &(struct step){upload, roots, count, false});
}
