#include "writeback/copy_in.h"

#include "stage/gather.h"
#include "util/files.h"
#include "util/pool.h"
#include "util/text.h"
#include "writeback/inspect.h"
#include "writeback/journal.h"
#include "writeback/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct copier {
    struct copying *copying;
    struct gathering found;
    int to, journal;
    bool in_memory;
    _Atomic int error;
};

/* What another job removes meanwhile is simply not there. */
static void fail(struct copier *copier, const struct found *found, int error)
{
    int none = 0;
    if (error && error != -ENOENT && atomic_compare_exchange_strong(&copier->error, &none, error))
        snprintf(copier->copying->culprit, PATH_MAX, "%s", found->path);
}

static int copy_file(const struct found *found, int dir, const char *path, struct attrs *there)
{
    int from = open(found->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (from < 0)
        return -errno;
    int error = attrs_of_fd(from, there);
    int to = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (!error)
        error = to < 0 || fchmod(to, there->mode & 0777) < 0 ? -errno : copy_bytes(from, to);
    if (to >= 0 && close(to) < 0 && !error)
        error = -errno;
    close(from);
    return error;
}

/* A link that leads into the destination is to lead into the job's directory. */
static int copy_link(const struct copier *copier, const struct found *found, const char *path,
                     struct attrs *there)
{
    const struct spool *spool = copier->copying->spool;
    char target[PATH_MAX];
    int error = link_moved(AT_FDCWD, found->path, spool->order.destination, spool->home, target);
    if (!error && symlinkat(target, copier->to, path) < 0)
        error = -errno;
    return error ? error : attrs_get(AT_FDCWD, found->path, AT_SYMLINK_NOFOLLOW, there);
}

static void copy(void *context, size_t index)
{
    struct copier *copier = context;
    const struct found *found = &copier->found.items[index];
    struct attrs there;
    struct stat st;
    if (copier->error || (!S_ISREG(found->mode) && !S_ISLNK(found->mode)))
        return;
    const char *path = found_below_root(&copier->found, found);
    int error = S_ISLNK(found->mode) ? copy_link(copier, found, path, &there)
                                     : copy_file(found, copier->to, path, &there);
    if (!error) {
        attrs_to_stat(&there, &st);
        if (utimensat(copier->to, path, (struct timespec[]){st.st_atim, st.st_mtim},
                      AT_SYMLINK_NOFOLLOW) < 0 ||
            fstatat(copier->to, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
            error = -errno;
    }
    fail(copier, found, error);
    if (error)
        return;
    bool needs_digest = S_ISREG(st.st_mode) && (copier->in_memory || st.st_size <= MOST_DIGESTED);
    journal_note(copier->journal,
                 &(struct parcel){path, .sent = version_of(&st), .trace = trace_of(&there),
                                  .digest = needs_digest ? file_digest(copier->to, path) : 0});
}

/* Other jobs' temporary names are left out. */
static void make_dirs_of(struct copier *copier)
{
    struct gathering *all = &copier->found;
    uint64_t files = 0, bytes = 0;
    fail(copier, all->items, all->items->error);
    for (struct found *at = all->items + 1; at < all->items + all->count; at++) {
        if (!all->items[at->parent].mode || starts_with(basename(at->path), DRAFT_PREFIX)) {
            at->mode = 0;
            continue;
        }
        const char *path = found_below_root(all, at);
        fail(copier, at, at->error);
        files += found_is_file(at);
        bytes += found_is_file(at) ? at->size : 0;
        if (S_ISDIR(at->mode) && mkdirat(copier->to, path, dir_first_mode(at->mode)) < 0)
            fail(copier, at, -errno);
        if (S_ISDIR(at->mode))
            journal_note(copier->journal,
                         &(struct parcel){path, .sent.mode = at->mode, .trace = DIR_TRACE});
    }
    if (!copier->error && !copier->copying->make_room(copier->copying->context, files, bytes))
        copier->error = -ENOSPC;
}

int copy_in(struct copying *copying)
{
    const struct spool *spool = copying->spool;
    struct copier copier = {copying, .found.keeps_links = true, .journal = journal_open(spool),
                            .in_memory = spool_is_in_memory(spool)};
    if (copier.journal < 0)
        return copier.journal;
    snprintf(copying->culprit, PATH_MAX, "%s", spool->order.destination);
    if ((copier.to = open(spool->local, O_PATH | O_CLOEXEC)) < 0 ||
        !gather_one(&copier.found, spool->order.destination))
        copier.error = -errno;
    else
        make_dirs_of(&copier);
    pool_run(copier.found.count, UPLOAD_THREADS, copy, &copier);
    close_open(&copier.to);
    close_open(&copier.journal);
    gathering_free(&copier.found);
    return copier.error;
}
