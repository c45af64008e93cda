#include "writeback/upload.h"

#include "cache/trees.h"
#include "util/clock.h"
#include "util/files.h"
#include "writeback/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

static const double sleep_slice = 0.05;

int upload_begin(struct upload *upload, struct spool *spool, struct tracking *tracking)
{
    *upload = (struct upload){spool, tracking, .from = -1, .to = -1};
    upload->replaces_all = spool->order.replaces;
    pace_init(&upload->pace, spool->order.rate);
    upload->in_memory = spool_is_in_memory(spool);
    upload->journal = journal_open(spool); /* a full disk must not keep the output from going */
    return inventory_init(&upload->inventory, &spool->order.last)
               ? journal_load(spool, &upload->inventory)
               : -ENOMEM;
}

void upload_end(struct upload *upload)
{
    close_open(&upload->from);
    close_open(&upload->to);
    close_open(&upload->journal);
    inventory_free(&upload->inventory);
}

/* The job may have removed its directory and made it again, as Zarr does. */
int upload_scan(struct upload *upload)
{
    char culprit[PATH_MAX];
    const char *local = upload->spool->local;
    close_open(&upload->from);
    upload->from = open(local, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int error = inventory_scan(&upload->inventory, local, culprit);
    upload->tracking->lacks_dir = upload->from < 0;
    upload->tracking->specials = upload->inventory.specials;
    if (!spool_exists(upload->spool))
        return upload_fail(upload, UPLOAD_SPOOL_GONE, upload->spool->path, "");
    if (upload->from < 0 && upload->spool->order.is_shared) {
        char above[PATH_MAX]; /* it was not the job that removed this too */
        snprintf(above, sizeof above, "%s", local);
        if (access(dirname(above), F_OK) < 0)
            return upload_fail(upload, UPLOAD_NO_DESTINATION, local, "");
    }
    return error ? upload_fail(upload, error, local, culprit) : 0;
}

int upload_reach(struct upload *upload)
{
    const struct order *order = &upload->spool->order;
    char path[PATH_MAX];
    struct statfs storage;
    if (upload->to >= 0)
        return 0;
    snprintf(path, sizeof path, "%s", order->destination);
    const char *dir = order->is_zip ? dirname(path) : path;
    upload->to = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = upload->to < 0 || fstatfs(upload->to, &storage) < 0 ? -errno
                : (uint64_t)storage.f_type != order->storage_type   ? UPLOAD_NOT_MOUNTED
                                                                    : 0;
    if (!error)
        return 0;
    close_open(&upload->to);
    return upload_fail(upload, error == -ENOENT ? UPLOAD_NO_DESTINATION : error, dir, "");
}

void upload_leave(struct upload *upload)
{
    close_open(&upload->to);
}

bool upload_is_stopped(const struct upload *upload)
{
    double stop_at = upload->tracking->stop_at;
    return stop_at > 0 && clock_now() >= stop_at;
}

bool upload_sleep(const struct upload *upload, double time)
{
    for (double left; !upload_is_stopped(upload);) {
        if ((left = time - clock_now()) <= 0)
            return true;
        struct timespec pause = clock_timespec(left < sleep_slice ? left : sleep_slice);
        (void)nanosleep(&pause, NULL);
    }
    return false;
}

int upload_fail(struct upload *upload, int error, const char *dir, const char *path)
{
    struct tracking *tracking = upload->tracking;
    if (!tracking->error) {
        tracking->error = error;
        snprintf(tracking->culprit, PATH_MAX, "%.2000s%s%.2000s", dir, *path ? "/" : "", path);
    }
    return error;
}

int draft_path(const struct upload *upload, const char *path, uint32_t number, const char *rest,
               char out[static PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    return snprintf(out, PATH_MAX, "%.*s" DRAFT_PREFIX "%s-%" PRIu32 "%s",
                    slash ? (int)(slash + 1 - path) : 0, path, upload->spool->id, number,
                    rest) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}

bool draft_discard(struct upload *upload, const char *path)
{
    struct stat st;
    remove_tree(upload->to, path);
    bool is_gone = fstatat(upload->to, path, &st, AT_SYMLINK_NOFOLLOW) < 0 &&
                   (errno == ENOENT || errno == ENAMETOOLONG);
    if (!is_gone)
        upload->is_littered = true;
    return is_gone;
}

bool error_concerns_name(int error)
{
    return error == -EISDIR || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL ||
           error == -EILSEQ || error == -ELOOP || error == -EACCES || error == -EPERM ||
           error == -EFBIG || error == UPLOAD_NAMES_LOCAL;
}

bool error_is_unsupported(int error)
{
    return error == -EPERM || error == -ENOTSUP || error == -ENOSYS || error == -EINVAL;
}
