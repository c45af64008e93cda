#include "writeback/uploader.h"

#include "job/disguise.h"
#include "util/clock.h"
#include "writeback/batch.h"
#include "writeback/keep.h"
#include "writeback/signposts.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Seconds. */
static const double stop_grace = 3, moment = 0.05;
static const double least_keeping = 5, keeping_share = 0.05; /* of the run's time */

static void hand_over(const struct uploader *uploader, struct upload *upload, double began)
{
    struct spool *spool = uploader->spool;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", spool->path);
    uploader->tracking->has_arrived = true;
    if (spool_retire(spool) < 0)
        return;
    signpost_remove(uploader->state, path);
    if (uploader->plan && !spool->order.is_zip)
        keep_uploaded(upload, uploader->plan,
                      least_keeping + keeping_share * (clock_now() - began));
    spool_remove(spool);
}

static void work(const struct uploader *uploader, enum resumption resumption)
{
    struct upload upload;
    double began = clock_now();
    if (!uploader->spool->order.is_zip) /* the run's, even if this is `hither recover` */
        umask(uploader->spool->order.umask);
    int error = upload_begin(&upload, uploader->spool, uploader->tracking);
    upload.keeps = uploader->plan;
    if (!error && resumption == RESUME_NOT)
        upload_loop_accompany(&upload, uploader->complain);
    if (error)
        (void)upload_fail(&upload, error, uploader->spool->path, "");
    else if (upload_loop_finish(&upload, resumption) == 0)
        hand_over(uploader, &upload, began);
    batch_abandon(&upload);
    upload_end(&upload);
}

int uploader_start(struct uploader *uploader, enum resumption resumption)
{
    if (!uploader->tracking) {
        void *shared = mmap(NULL, sizeof *uploader->tracking, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
            return -errno;
        uploader->tracking = shared;
    }
    pid_t parent = getpid();
    if ((uploader->pid = fork()) != 0)
        return uploader->pid < 0 ? -errno : 0;
    const struct cache *cache = uploader->plan ? uploader->plan->cache : NULL;
    const int kept[] = {STDERR_FILENO, uploader->spool->fd, cache ? cache->root : -1,
                        cache ? cache->copies : -1};
    set_apart("hither-courier", parent, kept, sizeof kept / sizeof *kept);
    work(uploader, resumption);
    uploader->tracking->has_ended = true;
    _exit(0);
}

void uploader_job_ended(struct uploader *uploader)
{
    uploader->tracking->job_has_ended = true;
    futex_wake(&uploader->tracking->job_has_ended);
}

void uploader_stop_by(struct uploader *uploader, double time)
{
    if (uploader->tracking->stop_at <= 0 || time < uploader->tracking->stop_at)
        uploader->tracking->stop_at = time;
}

static void give_up(struct uploader *uploader, int error)
{
    struct tracking *tracking = uploader->tracking;
    if (tracking->has_arrived || tracking->has_ended)
        return;
    tracking->error = error;
    snprintf(tracking->culprit, PATH_MAX, "%s", uploader->spool->order.destination);
}

bool uploader_has_ended(struct uploader *uploader)
{
    struct timespec wait = clock_timespec(moment);
    double stop_at = uploader->tracking->stop_at;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    if (uploader->pid <= 0 || waitpid(uploader->pid, NULL, WNOHANG) != 0) {
        give_up(uploader, UPLOAD_UPLOADER_DIED);
    } else if (stop_at > 0 && clock_now() > stop_at + stop_grace) {
        kill(uploader->pid, SIGKILL); /* it may be past waking, so it is not waited for */
        give_up(uploader, UPLOAD_STOPPED);
    } else {
        (void)sigtimedwait(&child, NULL, &wait);
        return false;
    }
    uploader->pid = 0;
    return true;
}

void uploader_free(struct uploader *uploader)
{
    if (uploader->tracking)
        munmap(uploader->tracking, sizeof *uploader->tracking);
    uploader->tracking = NULL;
}
