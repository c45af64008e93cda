#include "writeback/conflicts.h"

#include "shm/shm.h"
#include "util/files.h"
#include "writeback/inspect.h"
#include "writeback/journal.h"
#include "writeback/mixing.h"
#include "writeback/relocate.h"
#include "writeback/stages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PIECE = 128 * KIB,
    MOST_RELOCATED = 64 * MIB, /* a larger file is not read just to learn its size on arrival */
};

static bool same_target(const struct upload *upload, const char *path)
{
    char here[PATH_MAX], there[PATH_MAX] = "";
    return relocate_link(upload->spool, upload->from, path, here) == 0 &&
           readlinkat(upload->to, path, there, PATH_MAX - 1) > 0 && strcmp(here, there) == 0;
}

/* These two return 1 or 0, or a negative errno if there is no telling. */
static int same_bytes(const struct upload *upload, int here, int there)
{
    char *ours = malloc((size_t)2 * PIECE);
    int answer = ours ? 1 : -ENOMEM;
    for (ssize_t got = PIECE; answer == 1 && got == PIECE;) {
        ssize_t theirs = read_fully(there, ours + PIECE, PIECE);
        if (theirs < 0 || (got = read_fully(here, ours, PIECE)) < 0)
            answer = -errno;
        else if (upload_is_stopped(upload))
            answer = UPLOAD_STOPPED;
        else
            answer = got == theirs && memcmp(ours, ours + PIECE, (size_t)got) == 0;
    }
    free(ours);
    return answer;
}

static int same_content(const struct upload *upload, const struct parcel *parcel,
                        const struct attrs *attrs)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    struct stat st;
    if ((parcel->local.mode & S_IFMT) != (attrs->mode & S_IFMT))
        return 0;
    if (S_ISLNK(attrs->mode))
        return same_target(upload, parcel->path);
    int here = openat(upload->from, parcel->path, flags), there = -1;
    if (here >= 0 && parcel->size <= MOST_RELOCATED && names_local_dir(upload->spool, here)) {
        int copy = relocate_text(upload->spool, here);
        close(here);
        here = copy;
    }
    int answer = here >= 0 && fstat(here, &st) == 0 && (uint64_t)st.st_size == attrs->size;
    if (answer && (there = openat(upload->to, parcel->path, flags)) < 0)
        answer = errno == EACCES ? 0 : -errno;
    else if (answer)
        answer = same_bytes(upload, here, there);
    close_open(&here);
    close_open(&there);
    return answer;
}

static int compare(const struct upload *upload, struct parcel *parcel, const struct attrs *there)
{
    uint64_t pair = hash_mix(parcel->local.fingerprint, trace_of(there));
    if (parcel->compared == pair)
        return 0;
    int answer = same_content(upload, parcel, there);
    parcel->is_same = answer > 0;
    parcel->compared = answer < 0 ? 0 : pair;
    return answer < 0 ? answer : 0;
}

/* Whether the file is the one that this run shipped or copied in. A job that writes the same bytes
 * gives it new times, so a small one is also known by its digest. After a crash of the node the
 * local file may be cut short, and then nothing is known to be older than it. */
static bool is_known(const struct upload *upload, const struct parcel *parcel,
                     const struct attrs *there)
{
    if (upload->spool->has_rebooted && parcel->local.mode)
        return false;
    return parcel_is_traced(parcel, there) ||
           (parcel->digest && S_ISREG(there->mode) && there->size <= MOST_DIGESTED &&
            file_digest(upload->to, parcel->path) == parcel->digest);
}

static bool is_newer(const struct upload *upload, const struct parcel *parcel,
                     const struct attrs *there)
{
    struct attrs here;
    return attrs_get(upload->from, parcel->path, AT_SYMLINK_NOFOLLOW, &here) < 0 ||
           nanoseconds_of(there->mtime) > nanoseconds_of(here.mtime) ||
           nanoseconds_of(there->ctime) > nanoseconds_of(here.ctime);
}

static enum verdict of_absence(const struct upload *upload, const struct parcel *parcel)
{
    bool is_missed = parcel_was_copied_in(parcel) && parcel->local.mode &&
                     !S_ISDIR(parcel->local.mode) && !upload->spool->order.replaces;
    return is_missed ? CONFLICT_REMOVED : VERDICT_FREE;
}

static enum verdict of_difference(const struct upload *upload, const struct parcel *parcel,
                                  const struct attrs *there)
{
    if (parcel_is_traced(parcel, there))
        return CONFLICT_DOUBTED;
    if (upload->spool->order.replaces)
        return is_newer(upload, parcel, there) ? CONFLICT_NEWER : VERDICT_KNOWN;
    return parcel->trace ? CONFLICT_CHANGED : CONFLICT_UNSEEN;
}

/* A link to a directory counts as that directory, as it would for the job itself. */
int conflicts_judge(struct upload *upload, struct parcel *parcel)
{
    struct attrs there;
    bool is_dir = S_ISDIR(parcel->local.mode);
    int error = attrs_get(upload->to, parcel->path,
                          STATX_FORCE | (is_dir ? 0 : AT_SYMLINK_NOFOLLOW), &there);
    if (error && error != -ENOENT && !error_concerns_name(error))
        return error;
    if (error)
        parcel->verdict = error == -ENOENT ? of_absence(upload, parcel) : VERDICT_FREE;
    else if (!parcel->local.mode)
        parcel->verdict = is_known(upload, parcel, &there) ? VERDICT_KNOWN : CONFLICT_WANTED;
    else if (is_dir != S_ISDIR(there.mode))
        parcel->verdict = CONFLICT_KIND;
    else if (is_dir || is_known(upload, parcel, &there))
        parcel->verdict = VERDICT_KNOWN;
    else if ((error = compare(upload, parcel, &there)) < 0)
        return error;
    else
        parcel->verdict = parcel->is_same ? VERDICT_SAME : of_difference(upload, parcel, &there);
    return 0;
}

/* An attempt that was cut short may have put its file there after all. */
static int judge_with_attempt(struct upload *upload, struct parcel *parcel)
{
    struct attrs there;
    if (parcel->tried && parcel->tried != DIR_TRACE &&
        attrs_get(upload->to, parcel->path, AT_SYMLINK_NOFOLLOW | STATX_FORCE, &there) == 0 &&
        !S_ISDIR(there.mode) && parcel_is_traced(parcel, &there)) {
        parcel->sent = (struct version){0, there.mode};
        parcel->trace = trace_of(&there);
        parcel->digest = parcel->tried = 0;
        parcel->is_ours = true;
        journal_note(upload->journal, parcel);
    }
    return conflicts_judge(upload, parcel);
}

/* In a directory that is not there yet, or that nobody else is known to write to, a new name is
 * taken to be free. That saves a request a file, and the rename finds out if it is not. */
static bool needs_verdict(const struct upload *upload, const struct parcel *parcel)
{
    const struct parcel *parent = parcel->parent;
    if (!parent || parcel->verdict != VERDICT_NONE || parcel->appeared_in > upload->judged_scans)
        return false;
    if (!parcel->local.mode)
        return parcel_was_copied_in(parcel) && !S_ISDIR(parcel->sent.mode) && upload->from >= 0 &&
               upload->spool->order.prunes && !upload->spool->order.replaces;
    if (!parcel_is_pending(parcel) || parcel_has_changed_kind(parcel))
        return false;
    return parcel->sent.mode || parcel->tried ||
           (!parent->is_exclusive && (S_ISDIR(parent->sent.mode) ||
                                      (!parent->sent.mode && parent->verdict == VERDICT_KNOWN)));
}

static size_t count_unjudged(const struct upload *upload)
{
    size_t count = 0;
    for (size_t i = 1; i < upload->inventory.count; i++)
        count += needs_verdict(upload, upload->inventory.parcels[i]);
    return count;
}

static int judge_names(struct upload *upload)
{
    struct parcel *root = upload->inventory.parcels[0];
    int error = 0;
    if (root->verdict == VERDICT_NONE && count_unjudged(upload) &&
        (error = upload_reach(upload)) == 0) {
        root->is_exclusive = dir_is_empty(upload->to, ".");
        root->verdict = VERDICT_KNOWN;
    }
    while (!error && count_unjudged(upload)) /* one level of directories each time */
        error = for_parcels(upload, needs_verdict, judge_with_attempt);
    return error;
}

/* An archive that has appeared since the start is another run's, unless the journal knows it. */
static int judge_archive(struct upload *upload)
{
    struct attrs there;
    struct parcel *root = upload->inventory.parcels[0];
    const struct order *order = &upload->spool->order;
    int error = attrs_get(AT_FDCWD, order->destination, STATX_FORCE, &there);
    if (error && error != -ENOENT)
        return upload_fail(upload, error, order->destination, "");
    if (error || parcel_is_traced(root, &there))
        root->verdict = error ? VERDICT_FREE : VERDICT_KNOWN;
    else if (!order->replaces)
        root->verdict = CONFLICT_UNSEEN;
    else if (upload->replaces_all || trace_of(&there) == order->archive_before)
        root->verdict = VERDICT_KNOWN;
    else
        root->verdict = CONFLICT_NEWER;
    return 0;
}

static void add_conflict(struct tracking *tracking, enum verdict kind, const char *path)
{
    if (tracking->conflicts++ >= NAMED_CONFLICTS)
        return;
    struct conflict *conflict = &tracking->named[tracking->conflicts - 1];
    conflict->kind = kind;
    snprintf(conflict->path, sizeof conflict->path, "%s", path);
}

int conflicts_report(struct upload *upload)
{
    struct tracking *tracking = upload->tracking;
    if (upload->is_forced && tracking->conflicts) /* the first list has all that was replaced */
        return 0;
    tracking->conflicts = 0;
    for (size_t i = 0; i < upload->inventory.count; i++) {
        const struct parcel *parcel = upload->inventory.parcels[i];
        if (parcel->verdict >= CONFLICT_UNSEEN)
            add_conflict(tracking, parcel->verdict, parcel->path);
    }
    if (!tracking->conflicts && *tracking->mixed.file)
        add_conflict(tracking, CONFLICT_MIXES, tracking->mixed.file);
    return tracking->conflicts && !upload->is_forced
               ? upload_fail(upload, UPLOAD_CONFLICT, upload->spool->order.destination,
                             tracking->named->path)
               : 0;
}

int conflicts_find(struct upload *upload, bool is_final)
{
    const struct inventory *inventory = &upload->inventory;
    const struct order *order = &upload->spool->order;
    if (upload->replaces_all && !order->is_zip)
        return 0;
    upload->judged_scans = inventory->scans - !is_final;
    for (size_t i = 1; i < inventory->count; i++)
        if (is_final || conflict_holds(upload, inventory->parcels[i]))
            inventory->parcels[i]->verdict = VERDICT_NONE;
    int error = order->is_zip ? judge_archive(upload) : judge_names(upload);
    if (!error && !order->is_zip && !order->replaces && !upload->is_forced)
        error = mixing_find(upload);
    return error ? error : conflicts_report(upload);
}
