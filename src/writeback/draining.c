#include "writeback/draining.h"

#include "shm/shm.h"
#include "util/files.h"
#include "writeback/answers.h"
#include "writeback/changes.h"
#include "writeback/destination.h"

#include <signal.h>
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

/* The shell of `hither env` does not wait for the files of a program that a signal has ended. */
static bool is_due(const struct drainer *drainer)
{
    const struct backlog *backlog = &drainer->backlog;
    const struct pending *first = backlog->first;
    return first && (time_now() >= first->since + GATHER_FOR || backlog->bytes >= GATHER_BYTES ||
                     backlog->shared->pending >= GATHER_CHANGES || backlog->shared->room <= 0 ||
                     (backlog->shared->is_unattended && kill(first->process, 0) < 0));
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

/* Other parties may hold a lock on a file of that name, or be about to. */
static bool may_be_lock(const struct pending *change)
{
    return change->kind == PENDING_FILE && !(change->flags & IS_ANOTHER) &&
           (!change->size || (change->open && change->open->may_be_locked));
}

/* Makes the items of a delivery from the front of the queue, up to `limit` of them. */
static struct delivery seal(struct drainer *drainer, bool takes_all, size_t limit)
{
    struct backlog *backlog = &drainer->backlog;
    struct delivery delivery = {backlog, &drainer->upload, .cache = drainer->cache,
                                .threads = drainer->threads};
    for (const struct pending *at = backlog->first;
         at && delivery.count < limit && (takes_all || has_settled(backlog, at)); at = at->next)
        delivery.count++;
    if (!delivery.count || !(delivery.items = calloc(delivery.count, sizeof *delivery.items)))
        return delivery;
    struct pending *change = backlog->first;
    for (size_t i = 0; i < delivery.count; i++, change = change->next) {
        change->state = STATE_SEALED;
        change->hands_over = change->has_writer;
        if (change->has_writer)
            change->open->is_recalled = true;
        delivery.items[i] = (struct step_item){change, change->has_writer ? change->open : NULL,
                                               change->has_writer ? change->access : 0,
                                               may_be_lock(change), .written = -1};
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

int drainer_clean_up(struct drainer *drainer, size_t limit)
{
    pthread_mutex_lock(&drainer->backlog.lock);
    struct delivery delivery = seal(drainer, true, limit);
    pthread_mutex_unlock(&drainer->backlog.lock);
    int error = delivery_clean_up(&delivery);
    free(delivery.items);
    drainer->leftovers = error ? limit : 0;
    return error;
}

/* Delivers what has been sealed, and frees the items. Temporary names are removed after a failure,
 * which also frees the quota that they take. */
static int deliver_sealed(struct drainer *drainer, struct delivery *delivery)
{
    AUTO_FREE struct step_item *items = delivery->items;
    if (!items)
        return upload_fail(&drainer->upload, -ENOMEM, drainer->backlog.spool->config.destination,
                           "");
    for (size_t i = 0; i < delivery->count; i++)
        if (items[i].open)
            open_file_await_calls(items[i].open);
    int error = deliver(delivery);
    retire(drainer, delivery);
    if (error)
        (void)drainer_clean_up(drainer, delivery->count);
    return error;
}

/* A delivery that fails is tried in smaller parts, so that all before the cause arrives. That may
 * be a removal which makes room for the rest. */
static int deliver_in_parts(struct drainer *drainer, struct delivery delivery)
{
    struct backlog *backlog = &drainer->backlog;
    for (;;) {
        int error = deliver_sealed(drainer, &delivery);
        LOCK_SCOPE(&backlog->lock);
        if (error ? delivery.count == 1 || drainer->leftovers || error <= UPLOAD_STOPPED ||
                        !backlog->first
                  : !backlog->first || backlog->first->state != STATE_SEALED)
            return error;
        drainer->upload.status->error = 0;
        delivery = seal(drainer, true, error ? delivery.count / 2 : delivery.count * 2);
    }
}

/* What could not arrive need not, once the job has removed it. */
static void drop_removed(struct backlog *backlog)
{
    for (struct pending *at = backlog->first; at; at = at->next)
        while (at->kind == PENDING_REMOVAL && at->older && !at->older->open)
            backlog_drop_older(backlog, at);
    backlog->may_have_room = false;
}

/* One attempt. Returns 0 or the recorded error. */
static int drain_once(struct drainer *drainer, enum haste haste, bool takes_open)
{
    struct backlog *backlog = &drainer->backlog;
    struct delivery delivery = {0};
    int error = drainer->leftovers ? drainer_clean_up(drainer, drainer->leftovers) : 0;
    if (!error) {
        LOCK_SCOPE(&backlog->lock);
        backlog_check_all(backlog, true);
        if (backlog->may_have_room)
            drop_removed(backlog);
        if (queue_recalled(backlog, takes_open) || backlog->lacks_record)
            haste = AT_ONCE;
        if (haste != WHEN_DUE || is_due(drainer))
            delivery = seal(drainer, haste == AT_ONCE, SIZE_MAX);
        drainer_count(drainer);
    }
    if (!error && (error = tend_handed_over(drainer)))
        free(delivery.items);
    if (error || !delivery.count)
        return error;
    return (error = deliver_in_parts(drainer, delivery)) ? error : tend_handed_over(drainer);
}

/* The job learns of a failure once it has lasted for a few attempts. */
static int attempt(struct drainer *drainer, enum haste haste, bool takes_open)
{
    struct upload_status *status = drainer->upload.status;
    uint64_t arrived = status->files;
    status->error = 0;
    int error = drain_once(drainer, haste, takes_open);
    drainer->failures = !error ? 0 : status->files > arrived ? 1 : drainer->failures + 1;
    drainer->retry_at = !error ? 0
                               : time_now() + ((usec_t)FIRST_PAUSE
                                               << min_u64(drainer->failures - 1, MAX_DOUBLINGS));
    if (!error || drainer->failures >= FAILURES_HIDDEN)
        drainer->backlog.shared->error = error <= UPLOAD_STOPPED ? -EIO : error;
    return error;
}

static void end_drains(struct drains *drains, uint32_t wanted)
{
    if (atomic_exchange(&drains->done, wanted) != wanted)
        futex_wake(&drains->done);
}

/* `taken` is the last of the relay's waits for which `awaited_until` has been set. */
static void take_patient(struct backlog *backlog, uint32_t *taken)
{
    LOCK_SCOPE(&backlog->lock);
    struct drains *drains = &backlog->shared->patient;
    if (*taken == drains->done && drains->wanted != *taken) {
        *taken = drains->wanted;
        backlog_check_all(backlog, false);
        backlog->awaited_until = backlog->shared->clock;
    }
    if (!backlog->first || backlog->first->order > backlog->awaited_until || backlog->shared->error)
        end_drains(drains, *taken);
}

/* One round of the uploader's loop, which ends with a sleep if there is nothing more to do. */
static void serve_drains(struct drainer *drainer, uint32_t *patient)
{
    struct write_back *shared = drainer->backlog.shared;
    uint32_t wakeup = shared->wakeup, wanted = shared->urgent.wanted;
    uint64_t arrived = drainer->upload.status->files;
    take_patient(&drainer->backlog, patient);
    enum haste haste = wanted != shared->urgent.done || drainer->failures ? AT_ONCE
                       : *patient != shared->patient.done                 ? WHEN_SETTLED
                                                                          : WHEN_DUE;
    if (time_now() >= drainer->retry_at ||
        (wanted != shared->urgent.done && drainer->backlog.may_have_room))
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
    uint32_t patient = 0;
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
    uint32_t patient = drainer->backlog.shared->patient.done;
    while (drainer_has_holders(drainer))
        serve_drains(drainer, &patient);
}
