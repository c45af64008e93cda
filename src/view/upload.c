#include "view/upload.h"

#include "archive/libarchive.h"
#include "util/json.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct amount upload_amount(uint64_t files, uint64_t bytes)
{
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, "%s file%s (%s)", format_count(files).text,
             files == 1 ? "" : "s", format_size(bytes).text);
    return amount;
}

const char *upload_error_text(int error)
{
    switch (error) {
    case UPLOAD_STOPPED:
        return "hither was told to stop";
    case UPLOAD_STILL_WRITTEN:
        return "a process that has outlived the job is still writing it";
    case UPLOAD_CONFLICT:
        return "the job's output conflicts with it";
    case UPLOAD_NAMES_LOCAL:
        return "it names the job's local folder, or has the checksum of a file that does, and "
               "cannot safely be corrected";
    case UPLOAD_STRAY:
        return "it is not inside the output folder; move it to where it belongs";
    case UPLOAD_SPOOL_GONE:
        return "it was removed while in use";
    case UPLOAD_NOT_MOUNTED:
        return "it is on another kind of file system than it was; is the share mounted?";
    case UPLOAD_KILLED:
        return "the process that uploads it was killed";
    case UPLOAD_NO_DESTINATION:
        return "it is not there; mount its share, or make it again";
    case UPLOAD_INCOMPLETE:
        return "the job did not succeed, so it is held back";
    case UPLOAD_ELSEWHERE:
        return "the job started work on other nodes, and what that wrote to this path is still "
               "there";
    case SPOOL_IN_USE:
        return "its job, or another 'hither recover', is still running";
    case SPOOL_DAMAGED:
        return "it does not say where its files go, or is of a later version of hither";
    default:
        return archives_error_text(error);
    }
}

void upload_say_copying(const struct spool *spool, uint64_t files, uint64_t bytes)
{
    say("copying in %s from %s.", upload_amount(files, bytes).text,
        show(spool->config.destination).text);
}

void upload_say_room(const struct spool *spool, uint64_t room, bool is_job_scratch)
{
    say("output goes to %s by way of the folder %s, which has room for %s%s%s.",
        show(spool->config.destination).text, show(spool->local).text, format_size(room).text,
        spool_is_in_memory(spool) && !spool->config.is_shared
            ? "; that is RAM, and counts against the job's memory"
            : "",
        is_job_scratch ? "; what has not arrived is deleted with the job's scratch" : "");
}

void upload_say_in_use(const struct spool_config *config)
{
    struct shown place = show(config->destination);
    if (config->is_zip)
        say("%s exists%s.", place.text,
            config->replaces ? ", and will be replaced if the job succeeds"
                             : ", so the new archive will wait; --output-replace would replace it");
    else
        say("%s is not empty, and the job does not see what it holds. %s", place.text,
            config->replaces ? "Files of the same name will be replaced."
                             : "None of that will be replaced; to resume from it give "
                               "--output-copy-in, or to replace it --output-replace.");
}

void upload_say_multinode(const struct spool_config *config, const char *reason, bool is_direct)
{
    if (is_direct)
        say("the job writes straight to %s, since %s and a local folder is on one node only.",
            show(config->spelling).text, reason);
    else
        say("the job's folder is on the share, since %s and a local folder is on one node only.",
            reason);
}

void upload_say_trouble(const struct upload_status *status)
{
    if (status->error == UPLOAD_ELSEWHERE)
        say("the job has run %s. Other nodes do not see %s, and what they write to that path will "
            "not arrive.",
            status->launcher, show(status->failed_path).text);
    else
        say("output is not arriving: %s: %s. %s", show(status->failed_path).text,
            upload_error_text(status->error),
            status->error <= UPLOAD_STOPPED ? "It waits on this node while that is so."
                                            : "hither keeps trying.");
}

void upload_show_progress(struct progress *progress, const struct upload_status *status,
                          double rate)
{
    progress_show(progress, "uploading output: %s left, %s/s",
                  upload_amount(status->left_files, status->left_bytes).text,
                  format_size((uint64_t)rate).text);
}

void upload_say_arrived(const struct spool *spool, const struct upload_status *status,
                        double waited)
{
    struct shown destination = show(spool->config.destination);
    char after[160] = "";
    if (waited > 0)
        snprintf(after, sizeof after, ", %s after the job ended", format_seconds(waited).text);
    if (status->removed)
        snprintf(after + strlen(after), sizeof after - strlen(after),
                 "; %s that the job removed went from there", format_count(status->removed).text);
    if (status->lacks_dir)
        say("the job removed its output folder; what had arrived in %s by then stays.",
            destination.text);
    else if (status->files || status->removed)
        say("%s arrived in %s%s.", upload_amount(status->files, status->bytes).text,
            destination.text, after);
    else if (status->same_files)
        say("%s already holds what the job left: %s file%s.", destination.text,
            format_count(status->same_files).text, status->same_files == 1 ? "" : "s");
    else
        say("the job left no new file for %s; it must write to {output} or $HITHER_OUTPUT.",
            destination.text);
    if (status->specials)
        say("FIFOs, sockets and devices are not uploaded; there %s %s.",
            status->specials == 1 ? "was" : "were", format_count(status->specials).text);
}

void upload_say_kept(const struct spool *spool, const struct upload_status *status)
{
    if (status->kept)
        say("%s keeps %s file%s that the job removed and this run had not put there, such as %s.",
            show(spool->config.destination).text, format_count(status->kept).text,
            status->kept == 1 ? "" : "s", show(status->first_kept).text);
}

static const char *conflict_text(enum occupant kind)
{
    switch (kind) {
    case CONFLICT_CHANGED:
        return "another has changed it since this run copied it in or uploaded it";
    case CONFLICT_CHANGED_AND_REMOVED:
        return "the job removed it, but another has changed it since it was copied in";
    case CONFLICT_AFTER_CRASH:
        return "the job's may have been cut short when this node restarted";
    case CONFLICT_REMOVED:
        return "another has removed it since it was copied in";
    case CONFLICT_NEWER:
        return "it is newer than the job's";
    case CONFLICT_TYPE:
        return "only one of it and the job's is a folder";
    case CONFLICT_STALE:
        return "it would stay, in a folder that the job wrote anew";
    default:
        return "it differs from the job's, and the job could not see it";
    }
}

struct full_path {
    char text[2 * PATH_MAX];
};

static struct full_path at_destination(const struct spool *spool, const char *path)
{
    struct full_path full;
    snprintf(full.text, sizeof full.text, "%s%s%s", *path == '/' ? "" : spool->config.destination,
             *path && *path != '/' ? "/" : "", path);
    return full;
}

static void say_conflicts(const struct spool *spool, const struct upload_status *status,
                          bool were_overruled)
{
    for (uint64_t i = 0; i < status->conflicts && i < NAMED_CONFLICTS; i++) {
        const struct conflict *conflict = &status->named[i];
        struct shown path = show(at_destination(spool, conflict->path).text);
        if (were_overruled)
            say("%s %s.",
                conflict->kind == CONFLICT_CHANGED_AND_REMOVED ? "removed"
                : conflict->kind == CONFLICT_REMOVED           ? "restored"
                                                               : "replaced",
                path.text);
        else
            say("left alone %s: %s.", path.text, conflict_text(conflict->kind));
    }
    if (status->conflicts > NAMED_CONFLICTS)
        say("and %s more like that.", format_count(status->conflicts - NAMED_CONFLICTS).text);
}

void upload_say_overruled(const struct spool *spool, const struct upload_status *status)
{
    say_conflicts(spool, status, true);
}

/* --force removes neither a directory nor the old files in one, so the user has to move those away.
 * The destination itself must exist afterwards, and cannot be moved if the job's directory is in
 * it. */
static void say_how_to_move(const struct spool *spool, const char *path)
{
    struct full_path full = at_destination(spool, path);
    struct shown old = show_word(full.text);
    char ending[32] = ".old";
    struct stat st;
    for (size_t number = 2, length = strlen(full.text);; number++) {
        snprintf(full.text + length, sizeof full.text - length, "%s", ending);
        if (lstat(full.text, &st) < 0)
            break;
        snprintf(ending, sizeof ending, ".old%zu", number);
    }
    if (*path || !spool->config.is_shared)
        say("to have the job's alone, run: mv -T %s %s%s && %s%s%shither recover %s", old.text,
            old.text, ending, *path ? "" : "mkdir ", *path ? "" : old.text, *path ? "" : " && ",
            show_word(spool->path).text);
}

static void say_if_incomplete(const struct spool *spool)
{
    if (spool->config.last.count && spool->config.last_needs_success && !spool_job_succeeded(spool))
        say("the job did not succeed, and --force also uploads the files that --output-last holds "
            "back.");
}

static void say_choices(const struct spool *spool, const struct upload_status *status)
{
    struct shown path = show_word(spool->path);
    bool is_conflict = status->error == UPLOAD_CONFLICT;
    bool spares_archive = status->error == UPLOAD_INCOMPLETE && spool->config.archive_before;
    if (is_conflict)
        say_conflicts(spool, status, false);
    else
        say("%s %s: %s.", spares_archive ? "left alone" : "did not upload",
            show(status->failed_path).text, upload_error_text(status->error));
    if (status->left_files)
        say("%s wait%s in %s%s.", upload_amount(status->left_files, status->left_bytes).text,
            status->left_files == 1 ? "s" : "", show(spool->local).text,
            is_conflict && status->files ? "; the rest had arrived before the conflict arose" : "");
    if (is_conflict && *status->stale.file) {
        say_how_to_move(spool, status->stale.dir);
        say("to put the job's files among the old ones, run: hither recover --force %s", path.text);
    } else if (is_conflict && status->named->kind == CONFLICT_TYPE) {
        say_how_to_move(spool, status->named->path);
    } else {
        say("to %s, run: hither recover --force %s",
            is_conflict ? "keep the job's version" : "deliver that all the same", path.text);
    }
    if (status->error != UPLOAD_INCOMPLETE)
        say_if_incomplete(spool);
    say("to drop what waits, run: hither recover --discard %s", path.text);
}

/* This is said whatever else is wrong, since --force would ignore it. */
static void say_elsewhere(const struct spool *spool, const struct upload_status *status)
{
    say("the job ran %s, so other nodes may have written to %s. That has not arrived; copy it into "
        "the same folder on this node.",
        status->launcher, show(spool->local).text);
    say("next time give the job %s itself, without --output. If those nodes write no output, have "
        "it run %s with an empty HITHER_OUTPUT.",
        show(spool->config.spelling).text, status->launcher);
}

void upload_say_undelivered(const struct spool *spool, const struct upload_status *status)
{
    struct shown path = show_word(spool->path);
    if (*status->launcher)
        say_elsewhere(spool, status);
    if (status->error == UPLOAD_ELSEWHERE) {
        say("to finish with what this node has, run: hither recover --force %s", path.text);
        say_if_incomplete(spool);
        return;
    }
    if (status->error == UPLOAD_CONFLICT || status->error == UPLOAD_INCOMPLETE ||
        status->error == UPLOAD_NAMES_LOCAL) {
        say_choices(spool, status);
        return;
    }
    say("not all output has arrived: %s: %s.", show(status->failed_path).text,
        upload_error_text(status->error));
    if (status->error == UPLOAD_SPOOL_GONE)
        say("what had not been uploaded by then is lost.");
    else if (status->left_files)
        say("%s wait%s on this node; finish with: hither recover %s",
            upload_amount(status->left_files, status->left_bytes).text,
            status->left_files == 1 ? "s" : "", path.text);
    else
        say("it is kept on this node; finish with: hither recover %s", path.text);
}

void upload_print_spool(const struct spool *spool, const struct upload_status *status,
                        const char *state)
{
    char started[32] = "";
    struct tm time;
    if (localtime_r(&spool->started, &time))
        strftime(started, sizeof started, "%Y-%m-%d %H:%M", &time);
    printf("%s\n", show(spool->path).text);
    printf("  for      %s\n", show(spool->config.destination).text);
    printf("  job      %s, started %s\n", show(spool->config.command).text, started);
    printf("  %-7s  %s\n", state, upload_amount(status->left_files, status->left_bytes).text);
    if (status->error)
        printf("  also     %s: %s\n", show(status->failed_path).text,
               upload_error_text(status->error));
}

json_t *upload_json(const struct spool *spool, const struct upload_status *status,
                    const char *state)
{
    json_t *conflicts = json_array();
    for (uint64_t i = 0; i < status->conflicts && i < NAMED_CONFLICTS; i++)
        json_array_append_new(conflicts, json_text(status->named[i].path));
    json_t *root = json_pack("{so ss}", "path", json_text(spool->path), "state", state);
    json_put(root, "destination", json_text_or_null(spool->config.destination));
    json_put(root, "command", json_text_or_null(spool->config.command));
    json_put(root, "started", json_integer(spool->started));
    json_put(root, "files", json_count(status->files));
    json_put(root, "bytes", json_count(status->bytes));
    json_put(root, "waiting_files", json_count(status->left_files));
    json_put(root, "waiting_bytes", json_count(status->left_bytes));
    json_put(root, "newer_files", json_count(status->conflicts));
    json_put(root, "newer", conflicts);
    json_put(root, "error",
             json_text_or_null(status->error ? upload_error_text(status->error) : NULL));
    json_put(root, "error_path", json_text_or_null(status->error ? status->failed_path : NULL));
    return root;
}
