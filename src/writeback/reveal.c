/* The second half of a delivery: giving what has been written its names. */
#include "writeback/delivery.h"

#include "cache/trees.h"
#include "shm/files.h"
#include "shm/marks.h"
#include "shm/names.h"
#include "shm/removal.h"
#include "util/files.h"
#include "util/pool.h"

#include <signal.h>
#include <unistd.h>

/* The roots of one step, by directory and then in order. Each directory has one thread. */
struct step {
    struct delivery *delivery;
    struct step_item **roots;
    size_t *starts; /* of each directory's roots */
};

/* What the job changes is not cached again while its run lasts, as if it had made the call itself.
 */
static void uncache(const struct cache *cache, const char *path, const struct attrs *attrs)
{
    mark_set(cache->shm, cache->run_id, attrs, MARK_WRITTEN);
    files_kill_inode(cache->shm, attrs->id);
    handle_t name = name_find(cache->shm, cache->run, path);
    struct file *file =
        file_load(cache->shm, name_binding(cache->shm, name).file, &(struct file){0});
    if (file)
        file_kill(file);
}

static void will_change_dir(const struct delivery *delivery, const char *path)
{
    struct attrs attrs;
    if (delivery->cache && attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs) == 0)
        uncache(delivery->cache, path, &attrs);
}

/* The storage may give the old file's inode number to a new one, which the job must tell apart. */
static void will_replace(struct delivery *delivery, const struct pending *change)
{
    struct attrs old;
    if (!delivery->cache || !(change->flags & REPLACES) ||
        attrs_get(AT_FDCWD, change->path->text, AT_SYMLINK_NOFOLLOW | STATX_CACHED, &old) < 0)
        return;
    uncache(delivery->cache, change->path->text, &old);
    helpers_release(delivery->cache->shm, delivery->cache->run, old.id);
    LOCK_SCOPE(&delivery->backlog->lock);
    identity_add(delivery->backlog->shared, &old,
                 &(struct attrs){.id.ino = backlog_new_ino(delivery->backlog)});
}

static bool is_below(const struct step_item *item, const struct step_item *dir)
{
    while (item && item != dir)
        item = item->parent;
    return item;
}

static void note_arrival(struct step_item *root, const struct step_item *dir)
{
    for (struct step_item *item = root; item; item = item->next)
        item->has_arrived |= is_below(item, dir);
}

/* Whether the items below `dir` follow it with no other in between. */
static bool is_in_one_piece(const struct step_item *dir)
{
    const struct step_item *item = dir;
    while (item && is_below(item, dir))
        item = item->next;
    while (item && !is_below(item, dir))
        item = item->next;
    return !item;
}

/* Takes the directory that another job has made for the one that this job has. */
static int share_dir(struct delivery *delivery, const struct pending *dir)
{
    struct attrs there;
    const char *path = dir->path->text;
    int error = attrs_get(AT_FDCWD, path, 0, &there);
    if (error || !S_ISDIR(there.mode))
        return error ? error : -EEXIST;
    delivery_keep_identity(delivery, dir, &there);
    own_path_remove(delivery->backlog->shared, path);
    will_change_dir(delivery, path);
    return dir->flags & SETS_MODE && there.uid == dir->uid && chmod(path, dir->mode) < 0 ? -errno
                                                                                         : 0;
}

static bool is_taken(int error)
{
    return error == -EEXIST || error == -ENOTEMPTY;
}

/* Moves one item out of its root's temporary directory, which is `temp`. */
static int move_out(struct delivery *delivery, struct step_item *item, const char *temp)
{
    char from[PATH_MAX];
    const char *to = item->change->path->text;
    int error = format_path(from, "%s%s", temp, to + strlen(item->root->change->path->text));
    if (error || item->change->kind == PENDING_REMOVAL)
        return error;
    if (item->change->kind == PENDING_FILE)
        return item->may_be_lock ? delivery_write_file(delivery, item, true)
                                 : rename_to(AT_FDCWD, from, to, true);
    bool is_whole = is_in_one_piece(item);
    error = is_whole ? rename_to(AT_FDCWD, from, to, false)
                     : delivery_make_dir(delivery, item->change, to);
    if (!error && is_whole)
        note_arrival(item, item);
    return is_taken(error) ? share_dir(delivery, item->change) : error;
}

/* Moves the temporary names of later steps out of a root's temporary directory. Those in a
 * directory that was moved as a whole have gone with it. */
static void move_later_roots(const struct delivery *delivery, const struct step_item *root,
                             const char *temp)
{
    char from[PATH_MAX], to[PATH_MAX];
    for (const struct step_item *at = root + 1; at < delivery->items + delivery->count; at++)
        if (at->root == at && at->parent && at->parent->root == root &&
            delivery_temp(delivery, at->change, to) == 0 &&
            format_path(from, "%s%s", temp, to + strlen(root->change->path->text)) == 0)
            (void)rename(from, to);
}

/* Another job has made the directory meanwhile, so what it holds is moved into that one. The
 * directory counts as arrived only once its temporary name has gone. */
static int merge(struct delivery *delivery, struct step_item *root, const char *temp)
{
    int error = share_dir(delivery, root->change);
    for (struct step_item *item = root->next; item && !error; item = item->next)
        if (!item->has_arrived && !(error = move_out(delivery, item, temp)))
            item->has_arrived = true;
    if (error)
        return error;
    move_later_roots(delivery, root, temp);
    remove_tree(AT_FDCWD, temp);
    return 0;
}

/* A program that a signal has ended did not wait for its files. The shell of `hither env` goes
 * on unseen, as does a script whose launcher has killed its ranks. What that has written to the
 * same path since is the later version. */
static bool is_overtaken(const struct delivery *delivery, const struct pending *change)
{
    struct attrs there, ours;
    return delivery->backlog->shared->is_unattended && change->kind != PENDING_DIR &&
           kill(change->process, 0) < 0 && errno == ESRCH &&
           attrs_get(AT_FDCWD, change->path->text, AT_SYMLINK_NOFOLLOW, &there) == 0 &&
           !(change->flags & REPLACES && sighting_matches(change->replaced, &there)) &&
           (change->kind == PENDING_REMOVAL ||
            (attrs_get(delivery->backlog->files, local_name_of(change).text, 0, &ours) == 0 &&
             nanoseconds_of(there.mtime) >= nanoseconds_of(ours.ctime)));
}

static int write_in_place(struct delivery *delivery, struct step_item *root)
{
    int error = delivery_write_file(delivery, root, true);
    return error != -ENOENT || (error = delivery_restore_dir(delivery, root->change))
               ? error
               : delivery_write_file(delivery, root, true);
}

static int reveal(struct delivery *delivery, struct step_item *root)
{
    char temp[PATH_MAX];
    const struct pending *change = root->change;
    const char *path = change->path->text;
    int error = upload_is_stopped(delivery->upload) ? UPLOAD_STOPPED
                                                    : delivery_temp(delivery, change, temp);
    if (error)
        return error;
    if (!root->access && is_overtaken(delivery, change))
        return unlink(temp) < 0 && errno != ENOENT ? -errno : 0;
    will_replace(delivery, change);
    if (root->may_be_lock)
        return write_in_place(delivery, root);
    if (change->kind == PENDING_REMOVAL)
        return unlink(path) < 0 && errno != ENOENT ? -errno : 0;
    error = rename_to(AT_FDCWD, temp, path, change->kind == PENDING_FILE);
    return change->kind == PENDING_DIR && is_taken(error) ? merge(delivery, root, temp) : error;
}

static void reveal_in_dir(void *context, size_t index)
{
    const struct step *step = context;
    struct delivery *delivery = step->delivery;
    will_change_dir(delivery, step->roots[step->starts[index]]->change->dir->text);
    for (size_t i = step->starts[index]; i < step->starts[index + 1]; i++) {
        struct step_item *root = step->roots[i];
        if ((root->error = reveal(delivery, root))) {
            delivery->has_failed = true;
            return;
        }
        note_arrival(root, root);
    }
}

static int by_step(const void *left, const void *right)
{
    const struct step_item *a = *(struct step_item *const *)left,
                           *b = *(struct step_item *const *)right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    int order = strcmp(a->change->dir->text, b->change->dir->text);
    return order ? order : (a > b) - (a < b);
}

/* A directory's times are only for show, so a failure to set them holds nothing up. */
static void set_dir_times(void *context, size_t index)
{
    const struct pending *dir = ((struct step_item **)context)[index]->change;
    (void)utimensat(AT_FDCWD, dir->path->text, dir->times, 0);
}

void reveal_all(struct delivery *delivery)
{
    AUTO_FREE struct step_item **list = calloc(delivery->count, sizeof(struct step_item *));
    AUTO_FREE size_t *starts = calloc(delivery->count + 1, sizeof *starts);
    size_t count = 0;
    if (!list || !starts) {
        delivery->items->error = -ENOMEM;
        return;
    }
    for (size_t i = 0; i < delivery->count; i++)
        if (delivery->items[i].root == &delivery->items[i])
            list[count++] = &delivery->items[i];
    qsort(list, count, sizeof(struct step_item *), by_step);
    for (size_t first = 0, end = 0; first < count && !delivery->has_failed; first = end) {
        size_t dirs = 0;
        for (; end < count && list[end]->step == list[first]->step; end++)
            if (end == first || list[end]->change->dir != list[end - 1]->change->dir)
                starts[dirs++] = end;
        starts[dirs] = end;
        pool_run(dirs, delivery->threads, reveal_in_dir, &(struct step){delivery, list, starts});
    }
    count = 0;
    for (size_t i = 0; i < delivery->count; i++)
        if (delivery->items[i].has_arrived && delivery->items[i].change->flags & SETS_TIMES)
            list[count++] = &delivery->items[i];
    pool_run(count, delivery->threads, set_dir_times, list);
}
