#include "writeback/backlog_recovery.h"

#include "sys/check.h"
#include "util/pool.h"

/* What the storage has at a path with changes. */
struct comparison {
    struct pending *newest;
    struct attrs there;
    int status; /* of the look */
};

/* A file is recorded just before its local file is made. */
static mode_t progress_of(const struct backlog *backlog, const struct pending *file)
{
    struct stat st;
    if (fstatat(backlog->files, local_name_of(file).text, &st, 0) < 0)
        return errno == ENOENT && !file->next ? MODE_UNOPENED : MODE_FINISHED;
    return st.st_mode & S_IXUSR   ? MODE_FINISHED
           : st.st_mode & S_ISVTX ? MODE_UNOPENED
                                  : MODE_UNFINISHED;
}

void backlog_drop_unfinished(struct drainer *drainer, bool takes_open)
{
    struct backlog *backlog = &drainer->backlog;
    struct upload_status *status = drainer->upload.status;
    for (struct pending *next, *at = backlog->first; at; at = next) {
        next = at->next;
        if (at->kind != PENDING_FILE || at->flags & WAS_CLOSED)
            continue;
        mode_t progress = progress_of(backlog, at);
        bool is_left_out = progress == MODE_UNFINISHED && !takes_open;
        if (is_left_out && !status->unfinished++)
            snprintf(status->first_unfinished, PATH_MAX, "%s", at->path->text);
        if (is_left_out || progress == MODE_UNOPENED)
            backlog_forget(backlog, at);
    }
}

/* The client may remember from the job's time that the name was missing. */
static void look(void *context, size_t index)
{
    struct comparison *comparison = (struct comparison *)context + index;
    negative_dentry_drop(comparison->newest->path->text);
    comparison->status = attrs_get(AT_FDCWD, comparison->newest->path->text,
                                   AT_SYMLINK_NOFOLLOW | STATX_FORCE, &comparison->there);
}

static void note_conflict(struct upload_status *status, const char *path, enum occupant kind)
{
    if (status->conflicts < NAMED_CONFLICTS) {
        status->named[status->conflicts].kind = kind;
        snprintf(status->named[status->conflicts].path, PATH_MAX, "%s", path);
    }
    status->conflicts++;
}

/* A version that the storage has is delivered once more, since a like size and time prove little.
 * An empty file is made under its own name, so a kill may have left it with another time. */
static void judge(struct drainer *drainer, const struct comparison *comparison)
{
    const struct attrs *there = &comparison->there;
    for (const struct pending *at = comparison->newest; at; at = at->older) {
        struct attrs own;
        if (at->kind == PENDING_DIR ? S_ISDIR(there->mode)
                                    : at->flags & REPLACES && sighting_matches(at->replaced, there))
            return;
        if (at->kind == PENDING_FILE && backlog_attrs(&drainer->backlog, at, &own) == 0 &&
            sighting_matches((struct sighting){own.size, own.size ? own.mtime : there->mtime},
                             there))
            return;
    }
    note_conflict(drainer->upload.status, comparison->newest->path->text, CONFLICT_NEWER);
}

static int find_conflicts(struct drainer *drainer)
{
    struct backlog *backlog = &drainer->backlog;
    AUTO_FREE struct comparison *all = calloc(backlog->shared->pending + 1, sizeof *all);
    size_t count = 0;
    if (!all)
        return upload_fail(&drainer->upload, -ENOMEM, backlog->spool->path, "");
    for (struct pending *at = backlog->first; at; at = at->next)
        if (at == at->path->newest)
            all[count++].newest = at;
    pool_run(count, UPLOAD_THREADS, look, all);
    for (const struct comparison *at = all; at < all + count; at++) {
        const char *path = at->newest->path->text;
        if (at->status < 0 && at->status != -ENOENT)
            return upload_fail(&drainer->upload, at->status, path, "");
        if (backlog->spool->has_rebooted && at->newest->kind == PENDING_FILE)
            note_conflict(drainer->upload.status, path, CONFLICT_AFTER_CRASH);
        else if (at->status == 0)
            judge(drainer, at);
    }
    return 0;
}

int backlog_reconcile(struct drainer *drainer, bool takes_open)
{
    const struct spool *spool = drainer->backlog.spool;
    struct upload *upload = &drainer->upload;
    for (size_t i = 0; i < spool->config.write_back.count && drainer->backlog.first; i++) {
        const char *dir = strchr(spool->config.write_back.items[i], ' ') + 1;
        int error = spool_check_dir(spool, dir);
        if (error)
            return upload_fail(upload, error, dir, "");
    }
    int error = drainer_clean_up(drainer, SIZE_MAX);
    backlog_drop_unfinished(drainer, takes_open);
    drainer_count(drainer);
    if (error || (error = find_conflicts(drainer)))
        return error;
    return upload->status->conflicts && !upload->is_forced
               ? upload_fail(upload, UPLOAD_CONFLICT, upload->status->named->path, "")
               : 0;
}
