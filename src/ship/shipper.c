#include "ship/shipper.h"

#include "base/clock.h"
#include "base/files.h"
#include "board/board.h"
#include "ship/batch.h"
#include "ship/conflicts.h"
#include "ship/inspect.h"
#include "ship/launches.h"
#include "ship/reckon.h"
#include "ship/tidy.h"
#include "ship/zipped.h"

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
static size_t add_up(struct shipment *shipment, bool with_last)
{
    uint64_t files[2] = {0}, bytes[2] = {0};
    size_t pending = 0, same = 0;
    for (size_t i = 1; i < shipment->inventory.count; i++) {
        const struct parcel *parcel = shipment->inventory.parcels[i];
        bool is_pending = parcel_is_pending(parcel);
        pending += is_pending && (with_last || !parcel->is_last);
        same += S_ISREG(parcel->local.mode) && !is_pending && !parcel->is_ours;
        if (parcel->local.mode && !S_ISDIR(parcel->local.mode) && (is_pending || parcel->is_ours)) {
            files[is_pending]++;
            bytes[is_pending] += parcel->size;
        }
    }
    shipment->tracking->files = files[false];
    shipment->tracking->bytes = bytes[false];
    shipment->tracking->left_files = files[true];
    shipment->tracking->left_bytes = bytes[true];
    shipment->tracking->same_files = same;
    return pending;
}

/* Trouble that will not pass by itself. */
static bool needs_user(int error)
{
    return error == SHIP_CONFLICT || error == SHIP_NAMES_LOCAL;
}

static bool has_obstacles(const struct shipment *shipment)
{
    for (size_t i = 1; i < shipment->inventory.count; i++)
        if (parcel_has_changed_kind(shipment->inventory.parcels[i]))
            return true;
    return false;
}

/* Nothing at the destination is touched while there is a conflict. Where a file has become a folder
 * or the other way round, the name can be judged only once the old one has gone. */
static int clear_the_way(struct shipment *shipment, bool is_final)
{
    int error = conflicts_find(shipment, is_final);
    if (error || !has_obstacles(shipment))
        return error;
    return (error = withdraw_obstacles(shipment)) ? error : conflicts_find(shipment, is_final);
}

static bool ship_batch(struct batch *batch)
{
    bool has_shipped = batch_run(batch);
    int error = has_shipped ? withdraw_old_journals(batch->shipment) : 0;
    batch->error = batch->error ? batch->error : error;
    (void)add_up(batch->shipment, true);
    return has_shipped;
}

/* Removals wait until what was written before them has arrived, since a new checkpoint must be
 * there before the old one goes. They also wait until nothing more is vanishing, which it might be
 * because the whole scratch folder is being purged. */
static int ship_for_a_while(struct shipment *shipment, double *next_scan)
{
    double began = clock_now();
    int error = shipment_scan(shipment);
    *next_scan = clock_now() + scan_pause + SCAN_SHARE * (clock_now() - began);
    if (error == SHIP_OUTBOX_GONE)
        return error;
    outbox_note_life(shipment->outbox);
    struct batch batch = {shipment, .error = clear_the_way(shipment, false)};
    bool has_more = !batch.error;
    while (has_more && clock_now() < *next_scan && !shipment->tracking->job_has_ended) {
        has_more = ship_batch(&batch);
    }
    if (!error && !batch.error && !has_more && !batch.is_held_up &&
        began > shipment->inventory.vanished_at + removal_delay)
        error = withdraw_removed(shipment, !add_up(shipment, false));
    if (!has_more)
        shipment_leave(shipment);
    return batch.error && (!batch.arrivals || needs_user(batch.error)) ? batch.error : error;
}

/* Output may lie on other nodes, so it is not known to be complete. */
static int check_launches(struct shipment *shipment)
{
    return *shipment->tracking->launcher && !shipment->is_forced
               ? shipment_fail(shipment, SHIP_ELSEWHERE, shipment->outbox->local, "")
               : 0;
}

void shipper_accompany(struct shipment *shipment, void (*complain)(const struct tracking *))
{
    struct tracking *tracking = shipment->tracking;
    double next = clock_now() + scan_pause, troubled_since = 0;
    int told = 0;
    while (!tracking->job_has_ended) {
        double now = clock_now();
        if (now < next) {
            (void)futex_wait(&tracking->job_has_ended, 0, (uint64_t)((next - now) * SECOND) + 1);
            continue;
        }
        if (!*tracking->launcher && launches_reach_out(shipment)) {
            tracking->error = 0;
            (void)check_launches(shipment);
            complain(tracking);
        }
        if (shipment->outbox->order.is_zip || shipment->outbox->order.is_shared) {
            next = now + longest_pause;
            continue;
        }
        uint64_t arrived = tracking->files;
        tracking->error = 0;
        if (!ship_for_a_while(shipment, &next)) {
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
static void compare_digests(struct shipment *shipment)
{
    for (size_t i = 1; shipment->in_memory && i < shipment->inventory.count; i++) {
        struct parcel *parcel = shipment->inventory.parcels[i];
        if (S_ISREG(parcel->local.mode) && !parcel_is_pending(parcel) && parcel->digest &&
            file_digest(shipment->from, parcel->path) != parcel->digest)
            parcel->sent.fingerprint = 0;
    }
}

/* What went from the local folder long after the run did was taken by a cleaner of old files, or
 * lost in a crash. It was not the job that removed it, so the destination keeps it. */
static void forget_late_removals(struct shipment *shipment)
{
    struct stat folder;
    for (size_t i = 1; i < shipment->inventory.count; i++) {
        struct parcel *parcel = shipment->inventory.parcels[i];
        const struct parcel *above = parcel->parent;
        while (!above->local.mode)
            above = above->parent;
        if (!parcel->local.mode && (shipment->outbox->has_rebooted ||
                                    fstatat(shipment->from, above->path, &folder,
                                            AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0 ||
                                    folder.st_ctime > shipment->outbox->last_alive + JUST_AFTER)) {
            parcel_forget(parcel);
        }
    }
}

/* A program may write OUT.log beside OUT. That is not ours to ship, nor to throw away. */
static int find_strays(struct shipment *shipment)
{
    char place[PATH_MAX];
    const char *own = basename(shipment->outbox->local);
    snprintf(place, sizeof place, "%.*s", (int)(own - 1 - shipment->outbox->local),
             shipment->outbox->local);
    int error = 0;
    DIR *folder = open_folder(AT_FDCWD, place);
    for (const struct dirent *entry; folder && !error && (entry = readdir(folder));)
        if (!is_dot_or_dots(entry->d_name) &&
            (strcmp(entry->d_name, own) != 0 || shipment->from < 0))
            error = shipment_fail(shipment, SHIP_STRAY, place, entry->d_name);
    if (folder)
        closedir(folder);
    return error;
}

/* Why something is pending although nothing failed. */
static int explain_rest(struct shipment *shipment)
{
    const struct outbox *outbox = shipment->outbox;
    const struct parcel *changing = NULL;
    if (shipment_is_stopped(shipment))
        return shipment_fail(shipment, SHIP_STOPPED, outbox->order.destination, "");
    for (size_t i = 1; i < shipment->inventory.count; i++) {
        const struct parcel *parcel = shipment->inventory.parcels[i];
        if (parcel_is_pending(parcel) && (!changing || changing->is_last))
            changing = parcel;
    }
    return shipment_fail(shipment, SHIP_STILL_WRITTEN, outbox->local,
                         changing ? changing->path : "");
}

static int ship_all(struct shipment *shipment, struct batch *batch)
{
    while (!shipment_is_stopped(shipment) && ship_batch(batch))
        continue;
    batch_abandon(shipment);
    return batch->error;
}

/* A share gives no leases, and NFS refuses them just as if there were a writer. */
static int find_writer(struct shipment *shipment)
{
    for (size_t i = 1; !shipment->outbox->order.is_shared && i < shipment->inventory.count; i++) {
        const struct parcel *parcel = shipment->inventory.parcels[i];
        if (S_ISREG(parcel->local.mode) && file_has_writer(shipment->from, parcel->path) > 0)
            return shipment_fail(shipment, SHIP_STILL_WRITTEN, shipment->outbox->local,
                                 parcel->path);
    }
    return 0;
}

/* Once all seems to have arrived, a second look must find nothing new. */
static int check_complete(struct shipment *shipment, bool with_last)
{
    int error = shipment_scan(shipment);
    return error ? error : add_up(shipment, with_last) ? explain_rest(shipment) : 0;
}

/* What goes last says that the output is complete, which that of a failed job is not. */
static int hold_last(struct shipment *shipment)
{
    const struct outbox *outbox = shipment->outbox;
    if (!outbox->order.last_needs_success || shipment->is_forced || outbox_job_succeeded(outbox))
        return 0;
    for (size_t i = shipment->inventory.count - 1; i > 0; i--)
        if (shipment->inventory.parcels[i]->is_last &&
            parcel_is_pending(shipment->inventory.parcels[i]))
            return shipment_fail(shipment, SHIP_INCOMPLETE, outbox->order.destination,
                                 shipment->inventory.parcels[i]->path);
    return 0;
}

static int deliver_folder(struct shipment *shipment, bool is_patient)
{
    for (size_t i = 1; i < shipment->inventory.count; i++)
        shipment->inventory.parcels[i]->retry_at = 0;
    struct batch batch = {shipment, .is_final = true,
                          .takes_open_files = !is_patient || shipment->outbox->order.is_shared};
    int error = clear_the_way(shipment, true);
    if (error || (error = ship_all(shipment, &batch)) ||
        (error = check_complete(shipment, false)) || (error = find_writer(shipment)) ||
        (error = check_launches(shipment)) || (error = withdraw_removed(shipment, true)) ||
        (error = hold_last(shipment)))
        return error;
    batch.takes_last = true;
    if (add_up(shipment, true) &&
        ((error = ship_all(shipment, &batch)) || (error = check_complete(shipment, true))))
        return error;
    return (error = sweep_litter(shipment)) ? error : stamp_folders(shipment);
}

static int deliver_archive(struct shipment *shipment, bool is_patient)
{
    const struct order *order = &shipment->outbox->order;
    int error = check_launches(shipment);
    if (error || shipment->inventory.count == 1 || (error = conflicts_find(shipment, true)))
        return error;
    if (!shipment->is_forced && order->archive_before && !outbox_job_succeeded(shipment->outbox))
        return shipment_fail(shipment, SHIP_INCOMPLETE, order->destination, "");
    if ((error = hold_last(shipment)))
        return error;
    int writer = find_writer(shipment);
    if (writer && is_patient)
        return writer;
    shipment->tracking->error = 0;
    error = ship_as_zip(shipment);
    return error ? error : find_writer(shipment);
}

static int attempt(struct shipment *shipment, enum resumption resumption, bool is_patient)
{
    shipment->tracking->error = 0;
    shipment_leave(shipment);
    int scan_error = shipment_scan(shipment);
    if (scan_error == SHIP_OUTBOX_GONE)
        return scan_error;
    compare_digests(shipment);
    (void)add_up(shipment, true);
    if (resumption >= RESUME_MINDFUL && !scan_error)
        forget_late_removals(shipment);
    int error = resumption ? reckon_destination(shipment) : 0;
    if (error)
        return error;
    (void)add_up(shipment, true);
    if (shipment->is_littered) /* a sweep would take their drafts too */
        batch_abandon(shipment);
    if ((error = sweep_litter(shipment)))
        return error;
    if (shipment->outbox->order.is_zip)
        error = scan_error ? scan_error : deliver_archive(shipment, is_patient);
    else
        error = deliver_folder(shipment, is_patient);
    return error ? error : find_strays(shipment);
}

/* Whether trying again soon might end otherwise. */
static bool may_pass(int error)
{
    return error > SHIP_STOPPED && !error_concerns_name(error);
}

int shipper_finish(struct shipment *shipment, enum resumption resumption)
{
    double began = clock_now();
    unsigned failures = 0;
    if (resumption < RESUME_MINDFUL)
        outbox_note_life(shipment->outbox);
    shipment->is_littered |= resumption != RESUME_NOT;
    shipment->replaces_all &= resumption < RESUME_MINDFUL;
    shipment->is_forced = resumption == RESUME_FORCEFUL;
    if (resumption == RESUME_TO_DISCARD) {
        (void)shipment_scan(shipment);
        (void)add_up(shipment, true);
        (void)sweep_litter(shipment);
        shipment->tracking->error = 0;
        (void)find_strays(shipment);
        return 0;
    }
    if (!launches_reach_out(shipment))
        launches_forget(shipment->outbox);
    for (unsigned attempts = 1;; attempts++) {
        uint64_t arrived = shipment->tracking->files;
        bool is_patient = clock_now() < began + writer_patience;
        int error = attempt(shipment, resumption, is_patient);
        if (!error)
            return shipment->tracking->error = 0;
        failures = shipment->tracking->files > arrived ? 1 : failures + 1;
        bool waits = error == SHIP_STILL_WRITTEN && is_patient;
        if ((!waits && (!may_pass(error) || failures >= MOST_FAILURES)) ||
            attempts == MOST_ATTEMPTS ||
            !shipment_sleep(shipment,
                            clock_now() + first_pause * (waits ? 1 : 1 << (failures - 1))))
            return shipment->tracking->error;
        failures *= !waits;
    }
}

void shipper_count(struct outbox *outbox, struct tracking *tracking)
{
    struct shipment shipment;
    if (shipment_begin(&shipment, outbox, tracking) == 0) {
        (void)shipment_scan(&shipment);
        (void)add_up(&shipment, true);
        (void)find_strays(&shipment);
    }
    shipment_end(&shipment);
}
