#include "ship/courier.h"

#include "base/clock.h"
#include "job/disguise.h"
#include "ship/batch.h"
#include "ship/keep.h"
#include "ship/signposts.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Seconds. */
static const double stop_grace = 3, moment = 0.05;
static const double least_keeping = 5, keeping_share = 0.05; /* of the run's time */

static void hand_over(const struct courier *courier, struct shipment *shipment, double began)
{
    struct outbox *outbox = courier->outbox;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", outbox->path);
    courier->tracking->has_arrived = true;
    if (outbox_retire(outbox) < 0)
        return;
    signpost_remove(courier->state, path);
    if (courier->plan && !outbox->order.is_zip)
        keep_shipped(shipment, courier->plan,
                     least_keeping + keeping_share * (clock_now() - began));
    outbox_remove(outbox);
}

static void work(const struct courier *courier, enum resumption resumption)
{
    struct shipment shipment;
    double began = clock_now();
    if (!courier->outbox->order.is_zip) /* the run's, even if this is `hither recover` */
        umask(courier->outbox->order.umask);
    int error = shipment_begin(&shipment, courier->outbox, courier->tracking);
    shipment.keeps = courier->plan;
    if (!error && resumption == RESUME_NOT)
        shipper_accompany(&shipment, courier->complain);
    if (error)
        (void)shipment_fail(&shipment, error, courier->outbox->path, "");
    else if (shipper_finish(&shipment, resumption) == 0)
        hand_over(courier, &shipment, began);
    batch_abandon(&shipment);
    shipment_end(&shipment);
}

int courier_start(struct courier *courier, enum resumption resumption)
{
    if (!courier->tracking) {
        void *shared = mmap(NULL, sizeof *courier->tracking, PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
            return -errno;
        courier->tracking = shared;
    }
    pid_t parent = getpid();
    if ((courier->pid = fork()) != 0)
        return courier->pid < 0 ? -errno : 0;
    const struct cache *cache = courier->plan ? courier->plan->cache : NULL;
    const int kept[] = {STDERR_FILENO, courier->outbox->fd, cache ? cache->root : -1,
                        cache ? cache->copies : -1};
    set_apart("hither-courier", parent, kept, sizeof kept / sizeof *kept);
    work(courier, resumption);
    courier->tracking->has_ended = true;
    _exit(0);
}

void courier_job_ended(struct courier *courier)
{
    courier->tracking->job_has_ended = true;
    futex_wake(&courier->tracking->job_has_ended);
}

void courier_stop_by(struct courier *courier, double time)
{
    if (courier->tracking->stop_at <= 0 || time < courier->tracking->stop_at)
        courier->tracking->stop_at = time;
}

static void give_up(struct courier *courier, int error)
{
    struct tracking *tracking = courier->tracking;
    if (tracking->has_arrived || tracking->has_ended)
        return;
    tracking->error = error;
    snprintf(tracking->culprit, PATH_MAX, "%s", courier->outbox->order.destination);
}

bool courier_has_ended(struct courier *courier)
{
    struct timespec wait = clock_timespec(moment);
    double stop_at = courier->tracking->stop_at;
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    if (courier->pid <= 0 || waitpid(courier->pid, NULL, WNOHANG) != 0) {
        give_up(courier, SHIP_COURIER_DIED);
    } else if (stop_at > 0 && clock_now() > stop_at + stop_grace) {
        kill(courier->pid, SIGKILL); /* it may be past waking, so it is not waited for */
        give_up(courier, SHIP_STOPPED);
    } else {
        (void)sigtimedwait(&child, NULL, &wait);
        return false;
    }
    courier->pid = 0;
    return true;
}

void courier_free(struct courier *courier)
{
    if (courier->tracking)
        munmap(courier->tracking, sizeof *courier->tracking);
    courier->tracking = NULL;
}
