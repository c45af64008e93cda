#include "writeback/reveal.h"

#include "util/clock.h"
#include "util/files.h"
#include "util/pool.h"
#include "writeback/conflicts.h"
#include "writeback/file_upload.h"
#include "writeback/journal.h"
#include "writeback/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

/* Roots that need not wait for one another, unless they share a directory. */
struct step {
    struct upload *upload;
    struct item **roots;
    size_t count;
    _Atomic bool has_failed;
};

static void discard_draft(struct upload *upload, struct item *item)
{
    char draft[PATH_MAX];
    if (!item->has_no_draft && item_draft(upload, item, draft) == 0 &&
        !draft_discard(upload, draft))
        item->root->is_spoiled = true;
}

/* If the run dies just after the rename, the journal must know the file for its own. */
static void announce(const struct upload *upload, const struct item *item)
{
    if (!S_ISDIR(item->parcel->local.mode)) {
        item->parcel->tried = item->trace;
        journal_try(upload->journal, item->parcel);
    }
}

static void retract(const struct upload *upload, const struct item *item)
{
    item->parcel->tried = 0;
    journal_try(upload->journal, item->parcel);
}

static int rename_draft(struct upload *upload, struct item *item, bool may_replace)
{
    char draft[PATH_MAX];
    (void)item_draft(upload, item, draft);
    announce(upload, item);
    struct turn turn = pace_enter(&upload->pace, 0);
    int error = rename_to(upload->to, draft, item->parcel->path, may_replace);
    pace_leave(&upload->pace, turn);
    return error;
}

/* The job wrote what is there already, so that only gets the job's times and mode. It stays
 * another's: this run will neither replace nor remove it. */
static void accept_same(const struct upload *upload, struct item *item)
{
    struct stat here;
    const char *path = item->parcel->path;
    item->was_there = true;
    item->landing = (struct landing){0};
    if (fstatat(upload->from, path, &here, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    (void)utimensat(upload->to, path, (struct timespec[]){here.st_atim, here.st_mtim},
                    AT_SYMLINK_NOFOLLOW);
    if (S_ISREG(here.st_mode) && !mode_is_usual(&upload->spool->order, here.st_mode))
        (void)fchmodat(upload->to, path, here.st_mode & 07777, 0);
}

/* Returns -EEXIST if the name is taken and it may not replace. */
static int put_file(struct upload *upload, struct item *item, bool may_replace)
{
    if (upload->spool->order.lacks_rename)
        return transfer_in_place(upload, item, may_replace);
    if (item->has_no_draft) /* the destination no longer has the same bytes */
        return FILE_UPLOAD_OUTDATED;
    int error = rename_draft(upload, item, may_replace);
    if (error == -EEXIST)
        retract(upload, item);
    return error;
}

/* Returns 0, FILE_UPLOAD_OUTDATED or an error. */
static int reveal_file(struct upload *upload, struct item *item)
{
    struct parcel *parcel = item->parcel;
    if (upload->replaces_all)
        return put_file(upload, item, true);
    if (!parcel->sent.mode && parcel->verdict <= VERDICT_FREE) {
        int error = put_file(upload, item, false);
        if (error != -EEXIST)
            return error;
    }
    struct turn turn = pace_enter(&upload->pace, 0);
    int error = conflicts_judge(upload, parcel);
    if (!error && parcel->verdict == VERDICT_SAME)
        accept_same(upload, item);
    pace_leave(&upload->pace, turn);
    if (error || item->was_there)
        return error;
    if (conflict_holds(upload, parcel))
        return UPLOAD_CONFLICT;
    return put_file(upload, item, parcel->verdict != VERDICT_FREE);
}

static bool conclude(struct item *item, int error, double began)
{
    item->state = error ? ITEM_WAITING : ITEM_ARRIVED;
    item->error = error;
    item->landing.appeared = began;
    return !error;
}

/* Moves a draft's content out piece by piece, where it cannot be renamed whole. */
static bool merge_dir(struct upload *upload, struct item *root)
{
    bool fine = true;
    for (struct item *item = root; item; item = item->next) {
        close_open(&item->fd);
        if (item->state == ITEM_DRAFTED && !S_ISDIR(item->parcel->local.mode))
            retract(upload, item);
    }
    for (struct item *item = root; fine && item; item = item->next) {
        double began = clock_now();
        if (item->state != ITEM_DRAFTED)
            continue;
        bool is_dir = S_ISDIR(item->parcel->local.mode);
        item->is_renamed = !is_dir;
        fine =
            conclude(item, is_dir ? transfer_dir(upload, item) : reveal_file(upload, item), began);
    }
    discard_draft(upload, root);
    return fine;
}

static bool reveal_dir(struct upload *upload, struct item *root)
{
    double began = clock_now();
    for (const struct item *item = root->next; item; item = item->next)
        if (item->state == ITEM_DRAFTED)
            announce(upload, item);
    int error = root->is_spoiled ? -EIO : rename_draft(upload, root, false);
    bool is_taken = error == -EEXIST || error == -ENOTEMPTY || error == -ENOTDIR;
    bool is_refused = error_is_unsupported(error) || error == -EXDEV || error == -EMFILE;
    if (is_refused) /* as by gcsfuse, which says EMFILE of a directory with too much in it */
        upload->lacks_dir_rename = true;
    if (is_taken || is_refused)
        return merge_dir(upload, root);
    for (struct item *item = root; item; item = item->next)
        if (item->state == ITEM_DRAFTED)
            (void)conclude(item, error, began);
    if (error)
        discard_draft(upload, root);
    return !error;
}

static bool reveal_root(struct upload *upload, struct item *root)
{
    struct parcel *parcel = root->parcel;
    double began = clock_now();
    if (S_ISDIR(parcel->local.mode))
        return reveal_dir(upload, root);
    if (parcel->file_upload)
        (void)file_upload_end(upload, parcel->file_upload, false);
    parcel->file_upload = NULL;
    root->is_renamed = true;
    int error = reveal_file(upload, root);
    if (error || root->was_there)
        discard_draft(upload, root);
    return conclude(root, error, began);
}

/* A client renames one file at a time in a directory anyway, so there the order costs nothing.
 * Where there is no rename, that would mean one upload at a time, so a wave has one kind of file.
 */
static bool follows_on(const struct step *step, size_t index)
{
    return index > 0 && index < step->count && !step->upload->spool->order.lacks_rename &&
           step->roots[index]->parcel->parent == step->roots[index - 1]->parcel->parent;
}

static void work_on_dir(void *context, size_t index)
{
    struct step *step = context;
    if (follows_on(step, index))
        return;
    do
        if (step->has_failed || !reveal_root(step->upload, step->roots[index]))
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
    uintptr_t a = (uintptr_t)(*(struct item *const *)left)->parcel->parent;
    uintptr_t b = (uintptr_t)(*(struct item *const *)right)->parcel->parent;
    return a != b ? (a > b) - (a < b) : by_position(left, right);
}

static bool is_within(const struct item *item, uint32_t wave)
{
    return item->first.wave == wave && item->last.wave == wave;
}

static void reveal_in_steps(struct upload *upload, struct item **roots, size_t count)
{
    qsort(roots, count, sizeof(struct item *), by_position);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        uint32_t wave = roots[first]->first.wave;
        while (end < count && is_within(roots[first], wave) && is_within(roots[end], wave))
            end++;
        struct step step = {upload, roots + first, end - first, false};
        qsort(step.roots, step.count, sizeof(struct item *), by_dir);
        pool_run(step.count, UPLOAD_THREADS, work_on_dir, &step);
        if (step.has_failed)
            return;
    }
}

/* A rename moves the ctime, by which the cache knows a version. */
static void look_again(struct upload *upload, struct item *item)
{
    struct attrs attrs;
    struct turn turn = pace_enter(&upload->pace, 0);
    int error = attrs_get(upload->to, item->parcel->path, AT_SYMLINK_NOFOLLOW, &attrs);
    pace_leave(&upload->pace, turn);
    bool is_same = !error && attrs.id.ino == item->landing.ino && trace_of(&attrs) == item->trace;
    double appeared = item->landing.appeared;
    item->landing = is_same ? landing_of(&attrs) : (struct landing){0};
    item->landing.appeared = appeared;
}

static void clear_up(void *context, size_t index)
{
    const struct step *step = context;
    struct item *item = step->roots[index];
    (item->state == ITEM_DRAFTED ? discard_draft : look_again)(step->upload, item);
}

/* Returns the first position that has nothing to show. A directory that also holds files from
 * beyond that appears without them. */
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
            discard_draft(batch->upload, item);
            item->state = ITEM_WAITING;
        }
    }
    return gap;
}

void reveal(struct batch *batch, struct item **roots)
{
    struct upload *upload = batch->upload;
    struct item *end = batch->items + batch->count;
    uint32_t gap = cut_at_gap(batch);
    size_t count = 0;
    for (struct item *item = batch->items; item < end; item++)
        if (item->root == item && item->state == ITEM_DRAFTED && item->places &&
            item->first.position < gap)
            roots[count++] = item;
    reveal_in_steps(upload, roots, count);
    count = 0;
    for (struct item *item = batch->items; item < end; item++)
        if ((item->root == item && item->state == ITEM_DRAFTED && !item->parcel->file_upload) ||
            (item->state == ITEM_ARRIVED && item->is_renamed && item->landing.ino))
            roots[count++] = item;
    pool_run(count, UPLOAD_THREADS, clear_up, &(struct step){upload, roots, count, false});
}
