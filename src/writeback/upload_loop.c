#include "writeback/upload_loop.h"

#include "shm/shm.h"
#include "util/clock.h"
#include "util/files.h"
#include "writeback/batch.h"
#include "writeback/conflicts.h"
#include "writeback/inspect.h"
#include "writeback/launches.h"
#include "writeback/reconcile.h"
#include "writeback/tidy.h"
#include "writeback/zipped.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    SCAN_SHARE = 50,     /* scans take one part in this many of a CPU */
    MOST_FAILURES = 7,   /* in a row at the end, with pauses that add up to 16 s */
    MOST_ATTEMPTS = 100, /* if each gets somewhere */
    JUST_AFTER = 60,     /* seconds; see forget_late_removals */
};

/* Seconds. */
static const double scan_pause = 0.25, first_pause = 0.25, longest_pause = 30;
static const double lasting = 10;        /* trouble that is worth a word while the job runs */
static const double writer_patience = 3; /* for processes that outlive the job */
static const double removal_delay = 1.5; /* longer than a new file takes to be due */

/* Returns how much is pending, with or without what goes last. */
static size_t add_up(struct upload *upload, bool with_last)
{
    uint64_t files[2] = {0}, bytes[2] = {0};
    size_t pending = 0, same = 0;
    for (size_t i = 1; i < upload->inventory.count; i++) {
        const struct parcel *parcel = upload->inventory.parcels[i];
        bool is_pending = parcel_is_pending(parcel);
        pending += is_pending && (with_last || !parcel->is_last);
        same += S_ISREG(parcel->local.mode) && !is_pending && !parcel->is_ours;
        if (parcel->local.mode && !S_ISDIR(parcel->local.mode) && (is_pending || parcel->is_ours)) {
            files[is_pending]++;
            bytes[is_pending] += parcel->size;
        }
    }
    upload->tracking->files = files[false];
    upload->tracking->bytes = bytes[false];
    upload->tracking->left_files = files[true];
    upload->tracking->left_bytes = bytes[true];
    upload->tracking->same_files = same;
    return pending;
}

/* Trouble that will not pass by itself. */
static bool needs_user(int error)
{
    return error == UPLOAD_CONFLICT || error == UPLOAD_NAMES_LOCAL;
}

static bool has_obstacles(const struct upload *upload)
{
    for (size_t i = 1; i < upload->inventory.count; i++)
        if (parcel_has_changed_kind(upload->inventory.parcels[i]))
            return true;
    return false;
}

/* Nothing at the destination is touched while there is a conflict. Where a file has become a
 * directory or the other way round, the name can be judged only once the old one has gone. */
static int clear_the_way(struct upload *upload, bool is_final)
{
    int error = conflicts_find(upload, is_final);
    if (error || !has_obstacles(upload))
        return error;
    return (error = withdraw_obstacles(upload)) ? error : conflicts_find(upload, is_final);
}

static bool upload_batch(struct batch *batch)
{
    bool has_uploaded = batch_run(batch);
    int error = has_uploaded ? withdraw_old_journals(batch->upload) : 0;
    batch->error = batch->error ? batch->error : error;
    (void)add_up(batch->upload, true);
    return has_uploaded;
}

/* Removals wait until what was written before them has arrived, since a new checkpoint must be
 * there before the old one goes. They also wait until nothing more is vanishing, which it might be
 * because the whole scratch directory is being purged. */
static int upload_for_a_while(struct upload *upload, double *next_scan)
{
    double began = clock_now();
    int error = upload_scan(upload);
    *next_scan = clock_now() + scan_pause + SCAN_SHARE * (clock_now() - began);
    if (error == UPLOAD_SPOOL_GONE)
        return error;
    spool_note_life(upload->spool);
    struct batch batch = {upload, .error = clear_the_way(upload, false)};
    bool has_more = !batch.error;
    while (has_more && clock_now() < *next_scan && !upload->tracking->job_has_ended) {
        has_more = upload_batch(&batch);
    }
    if (!error && !batch.error && !has_more && !batch.is_held_up &&
        began > upload->inventory.vanished_at + removal_delay)
        error = withdraw_removed(upload, !add_up(upload, false));
    if (!has_more)
        upload_leave(upload);
    return batch.error && (!batch.arrivals || needs_user(batch.error)) ? batch.error : error;
}

/* Output may lie on other nodes, so it is not known to be complete. */
static int check_launches(struct upload *upload)
{
    return *upload->tracking->launcher && !upload->is_forced
               ? upload_fail(upload, UPLOAD_ELSEWHERE, upload->spool->local, "")
               : 0;
}

void upload_loop_accompany(struct upload *upload, void (*complain)(const struct tracking *))
{
    struct tracking *tracking = upload->tracking;
    double next = clock_now() + scan_pause, troubled_since = 0;
    int told = 0;
    while (!tracking->job_has_ended) {
        double now = clock_now();
        if (now < next) {
            (void)futex_wait(&tracking->job_has_ended, 0, (uint64_t)((next - now) * SECOND) + 1);
            continue;
        }
        if (!*tracking->launcher && launches_reach_out(upload)) {
            tracking->error = 0;
            (void)check_launches(upload);
            complain(tracking);
        }
        if (upload->spool->order.is_zip || upload->spool->order.is_shared) {
            next = now + longest_pause;
            continue;
        }
        uint64_t arrived = tracking->files;
        tracking->error = 0;
        if (!upload_for_a_while(upload, &next)) {
            troubled_since =
                tracking->files == arrived && tracking->left_files ? troubled_since : 0;
            continue;
        }
        troubled_since = troubled_since > 0 ? troubled_since : now;
        double pause = (now - troubled_since) / 4;
        next += pause < longest_pause ? pause : longest_pause;
        if ((needs_user(tracking->error) || now > troubled_since + lasting) &&
            tracking->error != told) {
            told = tracking->error;
            complain(tracking);
        }
    }
}

/* Finds the changes that no timestamp shows; see file_digest. */
static void compare_digests(struct upload *upload)
{
    for (size_t i = 1; upload->in_memory && i < upload->inventory.count; i++) {
        struct parcel *parcel = upload->inventory.parcels[i];
        if (S_ISREG(parcel->local.mode) && !parcel_is_pending(parcel) && parcel->digest &&
            file_digest(upload->from, parcel->path) != parcel->digest)
            parcel->sent.fingerprint = 0;
    }
}

/* What went from the local directory long after the run did was taken by a cleaner of old files, or
 * lost in a crash. It was not the job that removed it, so the destination keeps it. */
static void forget_late_removals(struct upload *upload)
{
    struct stat dir;
    for (size_t i = 1; i < upload->inventory.count; i++) {
        struct parcel *parcel = upload->inventory.parcels[i];
        const struct parcel *above = parcel->parent;
        while (!above->local.mode)
            above = above->parent;
        if (!parcel->local.mode &&
            (upload->spool->has_rebooted ||
             fstatat(upload->from, above->path, &dir, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0 ||
             dir.st_ctime > upload->spool->last_alive + JUST_AFTER)) {
            parcel_forget(parcel);
        }
    }
}

/* A program may write OUT.log beside OUT. That is not ours to ship, nor to throw away. */
static int find_strays(struct upload *upload)
{
    char place[PATH_MAX];
    const char *own = basename(upload->spool->local);
    snprintf(place, sizeof place, "%.*s", (int)(own - 1 - upload->spool->local),
             upload->spool->local);
    int error = 0;
    DIR *dir = open_dir(AT_FDCWD, place);
    for (const struct dirent *entry; dir && !error && (entry = readdir(dir));)
        if (!is_dot_or_dots(entry->d_name) && (strcmp(entry->d_name, own) != 0 || upload->from < 0))
            error = upload_fail(upload, UPLOAD_STRAY, place, entry->d_name);
    if (dir)
        closedir(dir);
    return error;
}

/* Why something is pending although nothing failed. */
static int explain_rest(struct upload *upload)
{
    const struct spool *spool = upload->spool;
    const struct parcel *changing = NULL;
    if (upload_is_stopped(upload))
        return upload_fail(upload, UPLOAD_STOPPED, spool->order.destination, "");
    for (size_t i = 1; i < upload->inventory.count; i++) {
        const struct parcel *parcel = upload->inventory.parcels[i];
        if (parcel_is_pending(parcel) && (!changing || changing->is_last))
            changing = parcel;
    }
    return upload_fail(upload, UPLOAD_STILL_WRITTEN, spool->local, changing ? changing->path : "");
}

static int upload_all(struct upload *upload, struct batch *batch)
{
    while (!upload_is_stopped(upload) && upload_batch(batch))
        continue;
    batch_abandon(upload);
    return batch->error;
}

/* A share gives no leases, and NFS refuses them just as if there were a writer. */
static int find_writer(struct upload *upload)
{
    for (size_t i = 1; !upload->spool->order.is_shared && i < upload->inventory.count; i++) {
        const struct parcel *parcel = upload->inventory.parcels[i];
        if (S_ISREG(parcel->local.mode) && file_has_writer(upload->from, parcel->path) > 0)
            return upload_fail(upload, UPLOAD_STILL_WRITTEN, upload->spool->local, parcel->path);
    }
    return 0;
}

/* Once all seems to have arrived, a second look must find nothing new. */
static int check_complete(struct upload *upload, bool with_last)
{
    int error = upload_scan(upload);
    return error ? error : add_up(upload, with_last) ? explain_rest(upload) : 0;
}

/* What goes last says that the output is complete, which that of a failed job is not. */
static int hold_last(struct upload *upload)
{
    const struct spool *spool = upload->spool;
    if (!spool->order.last_needs_success || upload->is_forced || spool_job_succeeded(spool))
        return 0;
    for (size_t i = upload->inventory.count - 1; i > 0; i--)
        if (upload->inventory.parcels[i]->is_last &&
            parcel_is_pending(upload->inventory.parcels[i]))
            return upload_fail(upload, UPLOAD_INCOMPLETE, spool->order.destination,
                               upload->inventory.parcels[i]->path);
    return 0;
}

static int deliver_dir(struct upload *upload, bool is_patient)
{
    for (size_t i = 1; i < upload->inventory.count; i++)
        upload->inventory.parcels[i]->retry_at = 0;
    struct batch batch = {upload, .is_final = true,
                          .takes_open_files = !is_patient || upload->spool->order.is_shared};
    int error = clear_the_way(upload, true);
    if (error || (error = upload_all(upload, &batch)) || (error = check_complete(upload, false)) ||
        (error = find_writer(upload)) || (error = check_launches(upload)) ||
        (error = withdraw_removed(upload, true)) || (error = hold_last(upload)))
        return error;
    batch.takes_last = true;
    if (add_up(upload, true) &&
        ((error = upload_all(upload, &batch)) || (error = check_complete(upload, true))))
        return error;
    return (error = sweep_litter(upload)) ? error : stamp_dirs(upload);
}

static int deliver_archive(struct upload *upload, bool is_patient)
{
    const struct order *order = &upload->spool->order;
    int error = check_launches(upload);
    if (error || upload->inventory.count == 1 || (error = conflicts_find(upload, true)))
        return error;
    if (!upload->is_forced && order->archive_before && !spool_job_succeeded(upload->spool))
        return upload_fail(upload, UPLOAD_INCOMPLETE, order->destination, "");
    if ((error = hold_last(upload)))
        return error;
    int writer = find_writer(upload);
    if (writer && is_patient)
        return writer;
    upload->tracking->error = 0;
    error = upload_as_zip(upload);
    return error ? error : find_writer(upload);
}

static int attempt(struct upload *upload, enum resumption resumption, bool is_patient)
{
    upload->tracking->error = 0;
    upload_leave(upload);
    int scan_error = upload_scan(upload);
    if (scan_error == UPLOAD_SPOOL_GONE)
        return scan_error;
    compare_digests(upload);
    (void)add_up(upload, true);
    if (resumption >= RESUME_MINDFUL && !scan_error)
        forget_late_removals(upload);
    int error = resumption ? reconcile_destination(upload) : 0;
    if (error)
        return error;
    (void)add_up(upload, true);
    if (upload->is_littered) /* a sweep would take their drafts too */
        batch_abandon(upload);
    if ((error = sweep_litter(upload)))
        return error;
    if (upload->spool->order.is_zip)
        error = scan_error ? scan_error : deliver_archive(upload, is_patient);
    else
        error = deliver_dir(upload, is_patient);
    return error ? error : find_strays(upload);
}

/* Whether trying again soon might end otherwise. */
static bool may_pass(int error)
{
    return error > UPLOAD_STOPPED && !error_concerns_name(error);
}

int upload_loop_finish(struct upload *upload, enum resumption resumption)
{
    double began = clock_now();
    unsigned failures = 0;
    if (resumption < RESUME_MINDFUL)
        spool_note_life(upload->spool);
    upload->is_littered |= resumption != RESUME_NOT;
    upload->replaces_all &= resumption < RESUME_MINDFUL;
    upload->is_forced = resumption == RESUME_FORCEFUL;
    if (resumption == RESUME_TO_DISCARD) {
        (void)upload_scan(upload);
        (void)add_up(upload, true);
        (void)sweep_litter(upload);
        upload->tracking->error = 0;
        (void)find_strays(upload);
        return 0;
    }
    if (!launches_reach_out(upload))
        launches_forget(upload->spool);
    for (unsigned attempts = 1;; attempts++) {
        uint64_t arrived = upload->tracking->files;
        bool is_patient = clock_now() < began + writer_patience;
        int error = attempt(upload, resumption, is_patient);
        if (!error)
            return upload->tracking->error = 0;
        failures = upload->tracking->files > arrived ? 1 : failures + 1;
        bool waits = error == UPLOAD_STILL_WRITTEN && is_patient;
        if ((!waits && (!may_pass(error) || failures >= MOST_FAILURES)) ||
            attempts == MOST_ATTEMPTS ||
            !upload_sleep(upload, clock_now() + first_pause * (waits ? 1 : 1 << (failures - 1))))
            return upload->tracking->error;
        failures *= !waits;
    }
}

void upload_loop_count(struct spool *spool, struct tracking *tracking)
{
    struct upload upload;
    if (upload_begin(&upload, spool, tracking) == 0) {
        (void)upload_scan(&upload);
        (void)add_up(&upload, true);
        (void)find_strays(&upload);
    }
    upload_end(&upload);
}
