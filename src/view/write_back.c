#include "view/write_back.h"

#include "cache/cache.h"
#include "util/quote.h"
#include "util/units.h"
#include "view/message.h"
#include "view/upload.h"
#include "writeback/dirs.h"

#include <errno.h>

static const char *refusal_text(int error)
{
    switch (error) {
    case -ENOENT:
        return "there is no such folder; make it first";
    case -ENOTDIR:
        return "it is not a folder";
    case -EACCES:
    case -EPERM:
    case -EROFS:
        return "it is not writable";
    case -ETIMEDOUT:
        return "its storage does not answer";
    case DIR_IS_LOCAL:
        return "it is on a local disk already; if that is wrong, add --path";
    case DIR_LACKS_RENAME:
        return "its storage cannot rename files; try --output";
    case DIR_IGNORES_CASE:
        return "its storage ignores the case of names; try --output";
    case DIR_IS_ONE_TOO_MANY:
        return "there are too many such folders; name one above them";
    case DIR_NEEDS_NEWER_KERNEL:
        return "it needs Linux 3.15 or later";
    case DIR_NEEDS_CACHE:
        return "there is no cache";
    default:
        return cache_error_text(error);
    }
}

void write_back_say_refused(const char *dir, int error)
{
    say("running without --write-back for %s: %s.", show(dir).text, refusal_text(error));
}

void write_back_say_no_spool(int error)
{
    say("running without --write-back, as this node cannot hold the files: %s.",
        refusal_text(error));
}

void write_back_say_scratch(const struct spool *spool)
{
    say("files wait in %s, which is deleted with the job's scratch; 'hither recover' cannot find "
        "them there.",
        show(spool->path).text);
}

void write_back_say_trouble(const struct upload_status *status)
{
    say("the job's files are not arriving: %s: %s. Its next writes fail, and hither keeps trying.",
        show(status->failed_path).text, upload_error_text(status->error));
}

void write_back_say_arrived(const struct spool *spool, const struct upload_status *status,
                            double waited)
{
    char after[64] = "";
    size_t others = spool->config.write_back.count - 1;
    if (waited > 0)
        snprintf(after, sizeof after, ", the last %s after the job ended",
                 format_seconds(waited).text);
    say("wrote back %s to %s%s%s.", upload_amount(status->files, status->bytes).text,
        show(spool->config.destination).text,
        !others       ? ""
        : others == 1 ? " and one other folder"
                      : " and other folders",
        status->files ? after : "");
}

void write_back_say_unfinished(const struct upload_status *status)
{
    if (status->unfinished)
        say("left out %s, which the job had not closed%s.", show(status->first_unfinished).text,
            status->unfinished > 1 ? ", and the other files that it had open" : "");
}

void write_back_say_waits(const struct write_back *shared, usec_t elapsed)
{
    static const char *const causes[DRAIN_CAUSES] = {
        [DRAIN_SYNC] = "it synced a file",
        [DRAIN_LOCK] = "it locked a file",
        [DRAIN_MESSAGE] = "it sent a message to the outside",
        [DRAIN_OUTSIDE_FILE] = "it wrote to a file elsewhere or kept open, other than a .log",
        [DRAIN_LISTING] = "it listed a folder that it was writing to",
        [DRAIN_DIRECT_CALL] = "it made a call that only the storage can answer",
        [DRAIN_OPEN_FILE] = "it kept a file open for long, mapped it or passed it on",
        [DRAIN_UNSEEN_PROGRAM] = "it ran code that hither cannot see into",
        [DRAIN_EXIT] = "one of its programs ended",
        [DRAIN_BACKLOG] = "it wrote faster than the storage could take it",
    };
    enum { NOTABLE_SHARE = 4, NOTABLE_FILES = 20 };
    size_t worst = 0;
    for (size_t i = 1; i < DRAIN_CAUSES; i++)
        worst = shared->waited[i] > shared->waited[worst] ? i : worst;
    if (shared->waited[worst] >= SECOND && shared->waited[worst] > elapsed / NOTABLE_SHARE)
        say("the job waited %s for its files to arrive, as %s (%s time%s).",
            format_seconds(usec_to_seconds(shared->waited[worst])).text, causes[worst],
            format_count(shared->waits[worst]).text, shared->waits[worst] == 1 ? "" : "s");
    if (shared->direct_files >= NOTABLE_FILES)
        say("it wrote straight to the storage after %s of its opens; write-back.md in the manual "
            "says which those are.",
            format_count(shared->direct_files).text);
}

void write_back_say_undelivered(const struct spool *spool, const struct upload_status *status)
{
    struct shown path = show_word(spool->path);
    if (status->error != UPLOAD_CONFLICT) {
        upload_say_undelivered(spool, status);
        return;
    }
    for (uint64_t i = 0; i < status->conflicts && i < NAMED_CONFLICTS; i++)
        say("left alone %s: %s.", show(status->named[i].path).text,
            status->named[i].kind == CONFLICT_AFTER_CRASH
                ? "the job's may have been cut short when this node restarted"
                : "another has written it since the job looked");
    if (status->conflicts > NAMED_CONFLICTS)
        say("and %s more like that.", format_count(status->conflicts - NAMED_CONFLICTS).text);
    say("to keep the job's version, run: hither recover --force %s", path.text);
    say("to drop what waits, run: hither recover --discard %s", path.text);
}

void write_back_say_diverted(void)
{
    say("the end of the job's standard output went to the standard error, as the files before it "
        "had not arrived.");
}
