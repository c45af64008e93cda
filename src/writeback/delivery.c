#include "writeback/delivery.h"

#include "cache/trees.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/pool.h"
#include "writeback/destination.h"

#include <inttypes.h>
#include <unistd.h>

/* A client buffers writes in memory, so only a sync shows how the server is doing. */
enum { SYNC_AFTER = 64 * MIB };

/* Items that are worked on side by side. */
struct round {
    struct delivery *delivery;
    struct step_item **items;
};

static int temp_in(const struct delivery *delivery, const char *dir, const struct pending *change,
                   char out[static PATH_MAX])
{
    return format_path(out, "%s/" TEMP_PREFIX "%s-%" PRIx64, dir, delivery->backlog->spool->id,
                       change->id);
}

int delivery_temp(const struct delivery *delivery, const struct pending *change,
                  char out[static PATH_MAX])
{
    return temp_in(delivery, change->dir->text, change, out);
}

static int name_staged(const struct delivery *delivery, struct step_item *item)
{
    char path[PATH_MAX];
    const struct pending *change = item->change;
    const char *dir = item->parent ? item->parent->staged : change->dir->text;
    int error = item->root == item
                    ? temp_in(delivery, dir, change, path)
                    : format_path(path, "%s%s", dir, strrchr(change->path->text, '/'));
    return error ? error : (item->staged = strdup(path)) ? 0 : -ENOMEM;
}

static int send_piece(struct upload *upload, int from, uint64_t offset, size_t size, int to)
{
    if (upload_sleep(upload, limiter_reserve(upload, size)) < 0)
        return UPLOAD_STOPPED;
    HOLD_PERMIT(upload, size);
    AUTO_FREE char *data = malloc(size);
    ssize_t got = data ? pread(from, data, size, (off_t)offset) : -1;
    if (got != (ssize_t)size)
        return got < 0 ? -errno : -EIO;
    for (size_t done = 0; done < size; done += (size_t)got)
        if ((got = write(to, data + done, size - done)) < 0)
            return -errno;
    upload->status->sent_bytes += size;
    return offset / SYNC_AFTER != (offset + size) / SYNC_AFTER ? sync_open_dir(to) : 0;
}

int send_bytes(struct upload *upload, int from, uint64_t offset, uint64_t end, int to, bool alone)
{
    for (size_t size; offset < end; offset += size) {
        off_t data = alone ? lseek(from, (off_t)offset, SEEK_DATA) : (off_t)offset;
        if (data < 0 && errno == ENXIO)
            return ftruncate(to, (off_t)end) < 0 || lseek(to, (off_t)end, SEEK_SET) < 0 ? -errno
                                                                                        : 0;
        if (data > (off_t)offset && (uint64_t)data < end && lseek(to, data, SEEK_SET) == data)
            offset = (uint64_t)data;
        size = min_u64(end - offset, limiter_piece(upload));
        int error = send_piece(upload, from, offset, size, to);
        if (error)
            return error;
    }
    return 0;
}

void delivery_keep_identity(struct delivery *delivery, const struct pending *change,
                            const struct attrs *real)
{
    struct attrs shown;
    LOCK_SCOPE(&delivery->backlog->lock);
    if (change->ino && backlog_attrs(delivery->backlog, change, &shown) == 0)
        identity_add(delivery->backlog->shared, real, &shown);
}

static int checked(int result)
{
    return result < 0 && !error_is_unsupported(-errno) ? -errno : 0;
}

/* `path` is NULL for the file `fd`. A user may be unable to give a file the group that it had. */
static int set_rights(const struct pending *change, int fd, const char *path, struct attrs *made)
{
    int error = path ? attrs_get(AT_FDCWD, path, STATX_CACHED, made) : attrs_of_fd(fd, made);
    if (!error && change->flags & SETS_OWNER &&
        (made->uid != change->uid || made->gid != change->gid))
        error = checked(path ? chown(path, change->uid, change->gid)
                             : fchown(fd, change->uid, change->gid));
    if (!error && change->flags & SETS_MODE && (made->mode & 07777) != change->mode)
        error = checked(path ? chmod(path, change->mode) : fchmod(fd, change->mode));
    return error;
}

static mode_t first_mode(const struct pending *change)
{
    return change->flags & SETS_MODE ? change->mode : change->asked_mode;
}

int delivery_make_dir(struct delivery *delivery, const struct pending *change, const char *path)
{
    struct attrs made;
    int error = mkdir(path, first_mode(change)) < 0 ? -errno : set_rights(change, -1, path, &made);
    if (!error)
        delivery_keep_identity(delivery, change, &made);
    return error;
}

/* The times are set after the sync, since a client may change them as it writes the file out. */
static int fill_file(struct delivery *delivery, struct pending *change, int from, int to)
{
    struct stat st;
    struct attrs made;
    if (fstat(from, &st) < 0)
        return -errno;
    int error = send_bytes(delivery->upload, from, 0, (uint64_t)st.st_size, to, true);
    if (error || (st.st_size && (error = sync_open_dir(to))) ||
        (error = set_rights(change, to, NULL, &made)) ||
        (error = checked(futimens(to, (struct timespec[]){st.st_atim, st.st_mtim}))) ||
        (error = attrs_of_fd(to, &made)))
        return error;
    delivery_keep_identity(delivery, change, &made);
    LOCK_SCOPE(&delivery->backlog->lock);
    backlog_set_size(delivery->backlog, change, (uint64_t)st.st_size);
    return 0;
}

/* A file that is there may have lost its rights in a version that has been dropped. A writer that
 * takes the descriptor over would see O_NOFOLLOW among its flags. */
static int open_target(const struct step_item *item, bool in_place)
{
    const char *path = in_place ? item->change->path->text : item->staged;
    int flags = (item->access ? item->access : O_WRONLY | O_NOFOLLOW) | O_CREAT | O_CLOEXEC;
    int fd = open(path, flags | (in_place ? O_TRUNC : O_EXCL), first_mode(item->change));
    if (fd < 0 && in_place && (errno == EACCES || errno == ELOOP) && unlink(path) == 0)
        fd = open(path, flags | O_EXCL, first_mode(item->change));
    return fd < 0 ? -errno : fd;
}

int delivery_write_file(struct delivery *delivery, struct step_item *item, bool in_place)
{
    struct pending *change = item->change;
    AUTO_CLOSE int from = openat(delivery->backlog->files, local_name_of(change).text,
                                 O_RDONLY | O_NOATIME | O_CLOEXEC);
    if (from < 0)
        return errno == ENOENT ? UPLOAD_SPOOL_GONE : -errno;
    close_open(&item->written);
    int to = open_target(item, in_place);
    if (to < 0)
        return to;
    int error = fill_file(delivery, change, from, to);
    if (!error && item->access)
        item->written = to;
    else if (close(to) < 0 && !error)
        error = -errno;
    return error;
}

static int stage_once(struct delivery *delivery, struct step_item *item)
{
    if (upload_is_stopped(delivery->upload))
        return UPLOAD_STOPPED;
    return item->change->kind == PENDING_DIR
               ? delivery_make_dir(delivery, item->change, item->staged)
               : delivery_write_file(delivery, item, false);
}

int delivery_restore_dir(const struct delivery *delivery, const struct pending *change)
{
    int error = spool_check_dir(delivery->backlog->spool, change->path->text);
    return error ? error : make_shared_dirs(change->dir->text);
}

static void stage(void *context, size_t index)
{
    const struct round *round = context;
    struct step_item *item = round->items[index];
    if (round->delivery->has_failed || item->change->kind == PENDING_REMOVAL ||
        (item->may_be_lock && item->root == item))
        return;
    item->error = stage_once(round->delivery, item);
    if (item->error == -ENOENT && !item->parent &&
        !(item->error = delivery_restore_dir(round->delivery, item->change)))
        item->error = stage_once(round->delivery, item);
    if (item->error)
        round->delivery->has_failed = true;
}

static uint32_t level_of(const struct step_item *item)
{
    return item->change->kind == PENDING_DIR ? item->depth : UINT32_MAX;
}

/* The kernel makes one entry at a time in a directory, so neighbours are from different ones. */
static int by_level(const void *left, const void *right)
{
    const struct step_item *a = *(struct step_item *const *)left,
                           *b = *(struct step_item *const *)right;
    if (level_of(a) != level_of(b))
        return level_of(a) < level_of(b) ? -1 : 1;
    return a->rank != b->rank ? (a->rank < b->rank ? -1 : 1) : (a > b) - (a < b);
}

static struct step_item **list_items(const struct delivery *delivery)
{
    struct step_item **list = calloc(delivery->count, sizeof(struct step_item *));
    for (size_t i = 0; list && i < delivery->count; i++)
        list[i] = &delivery->items[i];
    return list;
}

static int stage_all(struct delivery *delivery)
{
    AUTO_FREE struct step_item **list = list_items(delivery);
    int error = list ? 0 : -ENOMEM;
    for (size_t i = 0; !error && i < delivery->count; i++)
        error = name_staged(delivery, list[i]);
    if (error)
        return error;
    qsort(list, delivery->count, sizeof(struct step_item *), by_level);
    for (size_t first = 0, end = 0; first < delivery->count; first = end) {
        while (end < delivery->count && level_of(list[end]) == level_of(list[first]))
            end++;
        pool_run(end - first, delivery->threads, stage, &(struct round){delivery, list + first});
    }
    return 0;
}

int deliver(struct delivery *delivery)
{
    steps_plan(delivery->items, delivery->count);
    int error = stage_all(delivery);
    if (!error && !delivery->has_failed)
        reveal_all(delivery);
    if (error)
        (void)upload_fail(delivery->upload, error, delivery->items->change->path->text, "");
    for (struct step_item *item = delivery->items; item < delivery->items + delivery->count;
         item++) {
        if (item->error && !error)
            error = upload_fail(delivery->upload, item->error, item->change->path->text, "");
        if (!item->has_arrived)
            close_open(&item->written);
        free(TAKE(item->staged));
    }
    return error;
}

static void clean_up(void *context, size_t index)
{
    const struct round *round = context;
    struct step_item *item = round->items[index];
    char path[PATH_MAX];
    struct stat st;
    if (item->change->kind == PENDING_REMOVAL ||
        delivery_temp(round->delivery, item->change, path) < 0)
        return;
    if (lstat(path, &st) == 0)
        remove_tree(AT_FDCWD, path);
    else if (errno == ENOENT || errno == ENOTDIR)
        return;
    item->error = lstat(path, &st) == 0 ? -EIO : errno == ENOENT ? 0 : -errno;
}

int delivery_clean_up(struct delivery *delivery)
{
    AUTO_FREE struct step_item **list = list_items(delivery);
    if (!list)
        return delivery->count ? -ENOMEM : 0;
    pool_run(delivery->count, delivery->threads, clean_up, &(struct round){delivery, list});
    for (size_t i = 0; i < delivery->count; i++)
        if (list[i]->error)
            return upload_fail(delivery->upload, list[i]->error, list[i]->change->path->text, "");
    return 0;
}
