#include "ship/reveal.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/pool.h"
#include "ship/conflicts.h"
#include "ship/journal.h"
#include "ship/transfer.h"
#include "ship/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

/* Roots that need not wait for one another, unless they share a folder. */
struct step {
    struct shipment *shipment;
    struct item **roots;
    size_t count;
    _Atomic bool has_failed;
};

static void discard_draft(struct shipment *shipment, struct item *item)
{
    char draft[PATH_MAX];
    if (!item->has_no_draft && item_draft(shipment, item, draft) == 0 &&
        !draft_discard(shipment, draft))
        item->root->is_spoiled = true;
}

/* If the run dies just after the rename, the journal must know the file for its own. */
static void announce(const struct shipment *shipment, const struct item *item)
{
    if (!S_ISDIR(item->parcel->local.mode)) {
        item->parcel->tried = item->trace;
        journal_try(shipment->journal, item->parcel);
    }
}

static void retract(const struct shipment *shipment, const struct item *item)
{
    item->parcel->tried = 0;
    journal_try(shipment->journal, item->parcel);
}

static int rename_draft(struct shipment *shipment, struct item *item, bool may_replace)
{
    char draft[PATH_MAX];
    (void)item_draft(shipment, item, draft);
    announce(shipment, item);
    struct turn turn = pace_enter(&shipment->pace, 0);
    int error = rename_to(shipment->to, draft, item->parcel->path, may_replace);
    pace_leave(&shipment->pace, turn);
    return error;
}

/* The job wrote what is there already, so that only gets the job's times and mode. It stays
 * another's: this run will neither replace nor remove it. */
static void accept_same(const struct shipment *shipment, struct item *item)
{
    struct stat here;
    const char *path = item->parcel->path;
    item->was_there = true;
    item->landing = (struct landing){0};
    if (fstatat(shipment->from, path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    (void)utimensat(shipment->to, path, (struct timespec[]){here.st_atim, here.st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    if (S_ISREG(here.st_mode) && !mode_is_usual(&shipment->outbox->order, here.st_mode))
        (void)fchmodat(shipment->to, path, here.st_mode & 07777, 0);
}

/* Returns -EEXIST if the name is taken and it may not replace. */
static int put_file(struct shipment *shipment, struct item *item, bool may_replace)
{
    if (shipment->outbox->order.lacks_rename)
        return transfer_in_place(shipment, item, may_replace);
    if (item->has_no_draft) /* the destination no longer has the same bytes */
        return UPLOAD_OUTDATED;
    int error = rename_draft(shipment, item, may_replace);
    if (error == -EEXIST)
        retract(shipment, item);
    return error;
}

/* Returns 0, UPLOAD_OUTDATED or an error. */
static int reveal_file(struct shipment *shipment, struct item *item)
{
    struct parcel *parcel = item->parcel;
    if (shipment->replaces_all)
        return put_file(shipment, item, true);
    if (!parcel->sent.mode && parcel->verdict <= VERDICT_FREE) {
        int error = put_file(shipment, item, false);
        if (error != -EEXIST)
            return error;
    }
    struct turn turn = pace_enter(&shipment->pace, 0);
    int error = conflicts_judge(shipment, parcel);
    if (!error && parcel->verdict == VERDICT_SAME)
        accept_same(shipment, item);
    pace_leave(&shipment->pace, turn);
    if (error || item->was_there)
        return error;
    if (conflict_holds(shipment, parcel))
        return SHIP_CONFLICT;
    return put_file(shipment, item, parcel->verdict != VERDICT_FREE);
}

static bool conclude(struct item *item, int error, double began)
{
    item->state = error ? ITEM_WAITING : ITEM_ARRIVED;
    item->error = error;
    item->landing.appeared = began;
    return !error;
}

/* Moves a draft's content out piece by piece, where it cannot be renamed whole. */
static bool merge_folder(struct shipment *shipment, struct item *root)
{
    bool fine = true;
    for (struct item *item = root; item; item = item->next) {
        close_open(&item->fd);
        if (item->state == ITEM_DRAFTED && !S_ISDIR(item->parcel->local.mode))
            retract(shipment, item);
    }
    for (struct item *item = root; fine && item; item = item->next) {
        double began = clock_now();
        if (item->state != ITEM_DRAFTED)
            continue;
        bool is_folder = S_ISDIR(item->parcel->local.mode);
        item->is_renamed = !is_folder;
        fine = conclude(
            item, is_folder ? transfer_folder(shipment, item) : reveal_file(shipment, item), began);
    }
    discard_draft(shipment, root);
    return fine;
}

static bool reveal_folder(struct shipment *shipment, struct item *root)
{
    double began = clock_now();
    for (const struct item *item = root->next; item; item = item->next)
        if (item->state == ITEM_DRAFTED)
            announce(shipment, item);
    int error = root->is_spoiled ? -EIO : rename_draft(shipment, root, false);
    bool is_taken = error == -EEXIST || error == -ENOTEMPTY || error == -ENOTDIR;
    bool is_refused = error_is_unsupported(error) || error == -EXDEV || error == -EMFILE;
    if (is_refused) /* as by gcsfuse, which says EMFILE of a folder with too much in it */
        shipment->lacks_folder_rename = true;
    if (is_taken || is_refused)
        return merge_folder(shipment, root);
    for (struct item *item = root; item; item = item->next)
        if (item->state == ITEM_DRAFTED)
            (void)conclude(item, error, began);
    if (error)
        discard_draft(shipment, root);
    return !error;
}

static bool reveal_root(struct shipment *shipment, struct item *root)
{
    struct parcel *parcel = root->parcel;
    double began = clock_now();
    if (S_ISDIR(parcel->local.mode))
        return reveal_folder(shipment, root);
    if (parcel->upload)
        (void)upload_end(shipment, parcel->upload, false);
    parcel->upload = NULL;
    root->is_renamed = true;
    int error = reveal_file(shipment, root);
    if (error || root->was_there)
        discard_draft(shipment, root);
    return conclude(root, error, began);
}

/* A client renames one file at a time in a folder anyway, so there the order costs nothing. Where
 * there is no rename, that would mean one upload at a time, so a wave has one kind of file. */
static bool follows_on(const struct step *step, size_t index)
{
    return index > 0 && index < step->count && !step->shipment->outbox->order.lacks_rename &&
           step->roots[index]->parcel->parent == step->roots[index - 1]->parcel->parent;
}

static void work_on_folder(void *context, size_t index)
{
    struct step *step = context;
    if (follows_on(step, index))
        return;
    do
        if (step->has_failed || !reveal_root(step->shipment, step->roots[index]))
            step->has_failed = true;
    while (follows_on(step, ++index));
}

static int by_position(const void *left, const void *right)
{
    uint32_t a = (*(struct item *const *)left)->first.position;
    uint32_t b = (*(struct item *const *)right)->first.position;
    return (a > b) - (a < b);
}

static int by_folder(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)(*(struct item *const *)left)->parcel->parent;
    uintptr_t b = (uintptr_t)(*(struct item *const *)right)->parcel->parent;
    return a != b ? (a > b) - (a < b) : by_position(left, right);
}

static bool is_within(const struct item *item, uint32_t wave)
{
    return item->first.wave == wave && item->last.wave == wave;
}

static void reveal_in_steps(struct shipment *shipment, struct item **roots, size_t count)
{
    qsort(roots, count, sizeof(struct item *), by_position);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        uint32_t wave = roots[first]->first.wave;
        while (end < count && is_within(roots[first], wave) && is_within(roots[end], wave))
            end++;
        struct step step = {shipment, roots + first, end - first, false};
        qsort(step.roots, step.count, sizeof(struct item *), by_folder);
        pool_run(step.count, SHIP_THREADS, work_on_folder, &step);
        if (step.has_failed)
            return;
    }
}

/* A rename moves the ctime, by which the cache knows a version. */
static void look_again(struct shipment *shipment, struct item *item)
{
    struct attrs attrs;
    struct turn turn = pace_enter(&shipment->pace, 0);
    int error = attrs_get(shipment->to, item->parcel->path, AT_SYMLINK_NOFOLLOW, &attrs);
    pace_leave(&shipment->pace, turn);
    bool is_same = !error && attrs.id.ino == item->landing.ino && trace_of(&attrs) == item->trace;
    double appeared = item->landing.appeared;
    item->landing = is_same ? landing_of(&attrs) : (struct landing){0};
    item->landing.appeared = appeared;
}

static void clear_up(void *context, size_t index)
{
    const struct step *step = context;
    struct item *item = step->roots[index];
    (item->state == ITEM_DRAFTED ? discard_draft : look_again)(step->shipment, item);
}

/* Returns the first position that has nothing to show. A folder that also holds files from beyond
 * that appears without them. */
static uint32_t cut_at_gap(struct batch *batch)
{
    struct item *end = batch->items + batch->count;
    uint32_t gap = UINT32_MAX;
    for (const struct item *item = batch->items; item < end; item++)
        if (item->places && item->state == ITEM_WAITING && item->first.position < gap)
            gap = item->first.position;
    for (struct item *item = end; item-- > batch->items;) {
        if (item->state != ITEM_DRAFTED || item->root == item)
            continue;
        item->next = item->root->next;
        item->root->next = item;
        if (!S_ISDIR(item->parcel->local.mode) && item->first.position > gap &&
            item->root->first.position < gap) {
            discard_draft(batch->shipment, item);
            item->state = ITEM_WAITING;
        }
    }
    return gap;
}

void reveal(struct batch *batch, struct item **roots)
{
    struct shipment *shipment = batch->shipment;
    struct item *end = batch->items + batch->count;
    uint32_t gap = cut_at_gap(batch);
    size_t count = 0;
    for (struct item *item = batch->items; item < end; item++)
        if (item->root == item && item->state == ITEM_DRAFTED && item->places &&
            item->first.position < gap)
            roots[count++] = item;
    reveal_in_steps(shipment, roots, count);
    count = 0;
    for (struct item *item = batch->items; item < end; item++)
        if ((item->root == item && item->state == ITEM_DRAFTED && !item->parcel->upload) ||
            (item->state == ITEM_ARRIVED && item->is_renamed && item->landing.ino))
            roots[count++] = item;
    pool_run(count, SHIP_THREADS, clear_up, &(struct step){shipment, roots, count, false});
}
