#include "writeback/draining.h"

#include "shm/shm.h"
#include "util/files.h"
#include "writeback/answers.h"
#include "writeback/changes.h"
#include "writeback/destination.h"

#include <unistd.h>

enum {
    TICK = 50 * MILLISECOND,
    GATHER_FOR = SECOND,             /* changes wait this long for others to go with, */
    GATHER_BYTES = 32 * MIB,         /* unless there are this many bytes, */
    GATHER_CHANGES = 4096,           /* or changes */
    SETTLE = 100 * MILLISECOND,      /* in which a closed file may be renamed or opened again */
    HOLD_UP = 5 * SECOND,            /* for which such a file may keep those behind it waiting */
    OPEN_FOR = 7 * SECOND,           /* after which a file is handed over */
    FIRST_PAUSE = 250 * MILLISECOND, /* after a failure; it doubles */
    MAX_DOUBLINGS = 5,
    FAILURES_HIDDEN = 3, /* from the job, in case they pass */
    MAX_FAILURES = 7,    /* in a row at the end, with pauses that add up to 16 s */
};

/* How much of the queue is wanted. */
enum haste {
    WHEN_DUE,
    WHEN_SETTLED, /* all, as soon as it would not hold the job up */
    AT_ONCE,
};

void drainer_count(struct drainer *drainer)
{
    struct upload_status *status = drainer->upload.status;
    uint64_t files = 0, bytes = 0;
    for (const struct pending *at = drainer->backlog.first; at; at = at->next) {
        files += at->kind == PENDING_FILE;
        bytes += at->size;
    }
    status->left_files = files;
    status->left_bytes = bytes;
    upload_publish_backlog(&drainer->upload);
}

/* Queues the files that are to go while they are open. Returns whether there were any. */
static bool queue_recalled(struct backlog *backlog, bool takes_all)
{
    bool has_any = false;
    for (uint32_t i = 0; i < backlog->open_end; i++) {
        struct pending *file = backlog->open[i];
        if (!file || !file->has_writer || file->state > STATE_QUEUED)
            continue;
        if (takes_all || time_now() > file->opened + OPEN_FOR)
            file->open->is_recalled = true;
        if (file->open->is_recalled && file->state == STATE_UNQUEUED)
            backlog_enqueue(backlog, file);
        has_any |= file->open->is_recalled;
    }
    return has_any;
}

static bool is_due(const struct backlog *backlog)
{
    const struct pending *first = backlog->first;
    return first && (time_now() >= first->since + GATHER_FOR || backlog->bytes >= GATHER_BYTES ||
                     backlog->shared->pending >= GATHER_CHANGES || backlog->shared->room <= 0);
}

static bool has_settled(const struct backlog *backlog, const struct pending *change)
{
    usec_t now = time_now();
    if (change->state != STATE_QUEUED || now >= change->since + HOLD_UP)
        return true;
    return change->has_writer
               ? change->open->closed && now >= change->changed + SETTLE
               : change->order <= backlog->whole_until || now >= change->changed + SETTLE;
}

/* Makes the items of a delivery from the front of the queue. */
static struct delivery seal(struct drainer *drainer, bool takes_all)
{
    struct backlog *backlog = &drainer->backlog;
    struct delivery delivery = {backlog, &drainer->upload, .cache = drainer->cache};
    for (const struct pending *at = backlog->first; at && (takes_all || has_settled(backlog, at));
         at = at->next)
        delivery.count++;
    if (!delivery.count || !(delivery.items = calloc(delivery.count, sizeof *delivery.items)))
        return delivery;
    struct pending *change = backlog->first;
    for (size_t i = 0; i < delivery.count; i++, change = change->next) {
        change->state = STATE_SEALED;
        if (change->has_writer)
            change->open->is_recalled = true;
        delivery.items[i] =
            (struct step_item){change, .access = change->has_writer ? change->access : 0,
                               .open = change->has_writer ? change->open : NULL, .written = -1};
    }
    return delivery;
}

/* A reader's descriptor is reverted through one that leads to the file whatever becomes of its
 * name.
 */
static void retire(struct drainer *drainer, const struct delivery *delivery)
{
    struct backlog *backlog = &drainer->backlog;
    struct upload_status *status = drainer->upload.status;
    LOCK_SCOPE(&backlog->lock);
    for (struct step_item *item = delivery->items; item < delivery->items + delivery->count;
         item++) {
        struct pending *change = item->change;
        if (!item->has_arrived)
            continue;
        backlog_check_open(backlog, change);
        change->state = STATE_LEAVING;
        change->written = item->written;
        if (change->open) {
            change->open->is_recalled = true;
            pthread_mutex_unlock(&backlog->lock);
            int anchor = open(change->path->text, O_PATH | O_CLOEXEC);
            pthread_mutex_lock(&backlog->lock);
            change->anchor = anchor;
            struct attrs real;
            if (attrs_of_fd(anchor, &real) == 0)
                ++*(change->held = held_count_of(backlog->shared, real.id));
        } else if (change->written >= 0) {
            pthread_mutex_unlock(&backlog->lock);
            close(item->written);
            pthread_mutex_lock(&backlog->lock);
            change->written = -1;
        }
        status->files += change->kind == PENDING_FILE;
        status->bytes += change->size;
        backlog_note_arrival(backlog, change);
        backlog_remove(backlog, change);
    }
    changes_compact(backlog);
    backlog_check_all(backlog, true);
    drainer_count(drainer);
}

/* Sends what a writer has added to the local file past the wrappers, and closes the uploader's
 * descriptor once no writer is left. The lock is released meanwhile. */
static int follow_writer(struct drainer *drainer, struct pending *file)
{
    struct backlog *backlog = &drainer->backlog;
    struct stat st;
    bool is_last = !file->has_writer;
    if (fstat(file->local, &st) < 0 || (!is_last && (uint64_t)st.st_size <= file->size))
        return 0;
    pthread_mutex_unlock(&backlog->lock);
    int error = send_bytes(&drainer->upload, file->local, file->size, (uint64_t)st.st_size,
                           file->written, false);
    pthread_mutex_lock(&backlog->lock);
    if (error)
        return upload_fail(&drainer->upload, error, drainer->backlog.spool->config.destination, "");
    backlog_set_size(backlog, file, max_u64(file->size, (uint64_t)st.st_size));
    if (is_last) {
        int written = take_fd(&file->written);
        pthread_mutex_unlock(&backlog->lock);
        close(written);
        pthread_mutex_lock(&backlog->lock);
        backlog->shared->pending--;
    }
    return 0;
}

static int tend_handed_over(struct drainer *drainer)
{
    struct backlog *backlog = &drainer->backlog;
    int error = 0;
    LOCK_SCOPE(&backlog->lock);
    for (uint32_t i = 0; i < backlog->open_end && !error; i++) {
        struct pending *file = backlog->open[i];
        if (!file || file->state != STATE_HANDED_OVER)
            continue;
        error = file->written >= 0 ? follow_writer(drainer, file) : 0;
        backlog_release(backlog, file);
    }
    return error;
}

int drainer_clean_up(struct drainer *drainer)
{
    pthread_mutex_lock(&drainer->backlog.lock);
    struct delivery delivery = seal(drainer, true);
    pthread_mutex_unlock(&drainer->backlog.lock);
    int error = delivery_clean_up(&delivery);
    free(delivery.items);
    drainer->has_leftovers = error;
    return error;
}

/* One attempt. Returns 0 or the recorded error. */
static int drain_once(struct drainer *drainer, enum haste haste, bool takes_open)
{
    struct backlog *backlog = &drainer->backlog;
    struct delivery delivery = {0};
    int error = drainer->has_leftovers ? drainer_clean_up(drainer) : 0;
    pthread_mutex_lock(&backlog->lock);
    backlog_check_all(backlog, true);
    if (queue_recalled(backlog, takes_open) || backlog->lacks_record)
        haste = AT_ONCE;
    if (!error && (haste != WHEN_DUE || is_due(backlog)))
        delivery = seal(drainer, haste == AT_ONCE);
    drainer_count(drainer);
    pthread_mutex_unlock(&backlog->lock);
    AUTO_FREE struct step_item *items = delivery.items;
    if (error || (error = tend_handed_over(drainer)) || !delivery.count)
        return error;
    if (!items)
        return upload_fail(&drainer->upload, -ENOMEM, backlog->spool->config.destination, "");
    for (size_t i = 0; i < delivery.count; i++)
        if (items[i].open)
            open_file_await_calls(items[i].open);
    error = deliver(&delivery);
    retire(drainer, &delivery);
    if (error) /* which also frees the quota that they take */
        (void)drainer_clean_up(drainer);
    return error;
}

/* The job learns of a failure once it has lasted for a few attempts. */
static int attempt(struct drainer *drainer, enum haste haste, bool takes_open)
{
    struct upload_status *status = drainer->upload.status;
    uint64_t arrived = status->files;
    status->error = 0;
    int error = drain_once(drainer, haste, takes_open);
    drainer->failures = !error ? 0 : status->files > arrived ? 1 : drainer->failures + 1;
    if (error)
        drainer->retry_at =
            time_now() + ((usec_t)FIRST_PAUSE << min_u64(drainer->failures - 1, MAX_DOUBLINGS));
    if (!error || drainer->failures >= FAILURES_HIDDEN)
        drainer->backlog.shared->error = error <= UPLOAD_STOPPED ? -EIO : error;
    return error;
}

static void end_drains(struct drains *drains, uint32_t wanted)
{
    if (atomic_exchange(&drains->done, wanted) != wanted)
        futex_wake(&drains->done);
}

/* The waits that are not urgent, and the order up to which they want the queue. */
struct patient_wait {
    uint32_t wanted;
    uint64_t until;
};

static void take_patient(struct backlog *backlog, struct patient_wait *wait)
{
    LOCK_SCOPE(&backlog->lock);
    struct drains *drains = &backlog->shared->patient;
    if (wait->wanted == drains->done && drains->wanted != wait->wanted) {
        wait->wanted = drains->wanted;
        backlog_check_all(backlog, false);
        wait->until = backlog->shared->clock;
    }
    if (!backlog->first || backlog->first->order > wait->until || backlog->shared->error)
        end_drains(drains, wait->wanted);
}

/* One round of the uploader's loop, which ends with a sleep if there is nothing more to do. */
static void serve_drains(struct drainer *drainer, struct patient_wait *patient)
{
    struct write_back *shared = drainer->backlog.shared;
    uint32_t wakeup = shared->wakeup, wanted = shared->urgent.wanted;
    uint64_t arrived = drainer->upload.status->files;
    take_patient(&drainer->backlog, patient);
    enum haste haste = wanted != shared->urgent.done || drainer->failures ? AT_ONCE
                       : patient->wanted != shared->patient.done          ? WHEN_SETTLED
                                                                          : WHEN_DUE;
    if (time_now() >= drainer->retry_at)
        (void)attempt(drainer, haste, atomic_exchange(&shared->recalls_all, false));
    if (!drainer->failures || shared->error)
        end_drains(&shared->urgent, wanted);
    take_patient(&drainer->backlog, patient);
    if (drainer->upload.status->files == arrived)
        (void)futex_wait(&shared->wakeup, wakeup, TICK);
}

void drain_during_job(struct drainer *drainer, const struct uploader *uploader)
{
    const struct upload_status *status = drainer->upload.status;
    struct patient_wait patient = {0};
    int warned = 0;
    for (usec_t noted = 0; !status->job_has_ended;) {
        serve_drains(drainer, &patient);
        if (drainer->backlog.shared->error && status->error != warned) {
            warned = status->error;
            uploader->warn(status);
        }
        if (time_now() > noted + SECOND) {
            spool_note_alive(drainer->backlog.spool);
            noted = time_now();
        }
    }
}

int drain_rest(struct drainer *drainer)
{
    struct backlog *backlog = &drainer->backlog;
    struct write_back *shared = backlog->shared;
    pthread_mutex_lock(&backlog->lock);
    shared->has_ended = true;
    pthread_mutex_unlock(&backlog->lock);
    for (drainer->failures = 0;;) {
        uint32_t urgent = shared->urgent.wanted, patient = shared->patient.wanted;
        int error = attempt(drainer, AT_ONCE, true);
        if (!error || shared->error) {
            end_drains(&shared->urgent, urgent);
            end_drains(&shared->patient, patient);
        }
        if (!error || error <= UPLOAD_STOPPED || error_concerns_name(error) ||
            drainer->failures >= MAX_FAILURES ||
            upload_sleep(&drainer->upload, drainer->retry_at) < 0)
            return error;
    }
}

bool drainer_has_holders(struct drainer *drainer)
{
    LOCK_SCOPE(&drainer->backlog.lock);
    for (uint32_t i = 0; i < drainer->backlog.open_end; i++)
        if (drainer->backlog.open[i])
            return true;
    return false;
}

void drain_for_holders(struct drainer *drainer)
{
    struct patient_wait patient = {.wanted = drainer->backlog.shared->patient.done};
    while (drainer_has_holders(drainer))
        serve_drains(drainer, &patient);
}
