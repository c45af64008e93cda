#include "writeback/backlog_work.h"

#include "job/child.h"
#include "writeback/backlog_recovery.h"
#include "writeback/changes.h"
#include "writeback/listener.h"

#include <unistd.h>

/* With no job to share it with, the uploader has `struct write_back` to itself. */
static struct write_back unshared;

/* An open file takes three descriptors and a thread two, so each kind gets an eighth of them. */
static int begin(struct drainer *drainer, struct spool *spool, struct upload_status *status,
                 struct write_back *shared)
{
    *drainer = (struct drainer){0};
    int error = backlog_open(&drainer->backlog, spool, shared ? shared : &unshared);
    int other = upload_begin(&drainer->upload, spool, status);
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    drainer->backlog.max_open = (uint32_t)min_u64(OPEN_FILES, files.rlim_cur / 8);
    drainer->threads = (unsigned)min_u64(UPLOAD_THREADS, max_u64(files.rlim_cur / 8, 1));
    if (!error && !other && !shared)
        error = changes_load(&drainer->backlog);
    return error || other ? upload_fail(&drainer->upload, error ? error : other, spool->path, "")
                          : 0;
}

static void end(struct drainer *drainer)
{
    upload_end(&drainer->upload);
    backlog_close(&drainer->backlog);
}

void backlog_count(struct spool *spool, struct upload_status *status)
{
    struct drainer drainer;
    if (begin(&drainer, spool, status, NULL) == 0) {
        backlog_drop_unfinished(&drainer, false);
        drainer_count(&drainer);
    }
    end(&drainer);
}

/* A process that has outlived the job may still write to a file that was handed over. It needs the
 * uploader to revert its descriptor, so that stays for it, and lets `hither run` end. */
static void work_beside_job(const struct uploader *uploader, struct drainer *drainer)
{
    struct listener listener = {&drainer->backlog, uploader->socket,
                                .umask = uploader->spool->config.umask};
    drainer->backlog.max_bytes = uploader->max_bytes;
    drainer->cache = uploader->cache;
    backlog_check_all(&drainer->backlog, true);
    if (pthread_mutex_lock(&uploader->write_back->life) != 0 ||
        changes_open(&drainer->backlog) < 0 || listener_start(&listener) < 0) {
        (void)uploader_retire_spool(uploader); /* nothing is deferred, so nothing can be missing */
        spool_remove(uploader->spool);
        return;
    }
    drain_during_job(drainer, uploader);
    if (drain_rest(drainer) == 0) {
        if (uploader_retire_spool(uploader) == 0)
            spool_remove(uploader->spool);
        if (drainer_has_holders(drainer)) {
            become_independent();
            close(STDERR_FILENO);
            uploader->status->has_ended = uploader->status->lingers = true;
            drain_for_holders(drainer);
        }
    }
    listener_stop(&listener);
}

/* If only the uploader was killed, the job has gone on to close its files. */
static void work_after_job(const struct uploader *uploader, struct drainer *drainer,
                           enum uploader_mode mode)
{
    drainer->upload.is_forced = mode == UPLOADER_FORCE;
    (void)changes_open(&drainer->backlog);
    if (mode == UPLOADER_DISCARD) {
        (void)drainer_clean_up(drainer, SIZE_MAX);
        drainer_count(drainer);
        uploader->status->error = 0;
    } else if (backlog_reconcile(drainer, mode != UPLOADER_RECOVER) < 0 ||
               drain_rest(drainer) < 0) {
        return;
    }
    if (uploader_retire_spool(uploader) == 0)
        spool_remove(uploader->spool);
}

void backlog_work(const struct uploader *uploader, enum uploader_mode mode)
{
    struct drainer drainer;
    umask(uploader->spool->config.umask);
    uploader->status->error = 0;
    if (begin(&drainer, uploader->spool, uploader->status,
              mode == UPLOADER_RUN ? uploader->write_back : NULL) == 0) {
        drainer.upload.stats = uploader->stats;
        if (mode == UPLOADER_RUN)
            work_beside_job(uploader, &drainer);
        else
            work_after_job(uploader, &drainer, mode);
    }
    end(&drainer);
}
