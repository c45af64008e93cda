#include "view/shipping.h"

#include "base/json.h"
#include "base/quote.h"
#include "base/units.h"
#include "ship/libarchive.h"
#include "view/message.h"

#include <string.h>

struct amount {
    char text[96];
};

static struct amount amount_of(uint64_t files, uint64_t bytes)
{
    struct amount amount;
    snprintf(amount.text, sizeof amount.text, "%s file%s (%s)", format_count(files).text,
             files == 1 ? "" : "s", format_size(bytes).text);
    return amount;
}

const char *shipping_error_text(int error)
{
    switch (error) {
    case SHIP_STOPPED:
        return "hither was told to stop";
    case SHIP_STILL_WRITTEN:
        return "a process that has outlived the job is still writing it";
    case SHIP_CLASHES:
        return "it is newer than the job's";
    case SHIP_STRAY:
        return "it is not inside the output folder; move it to where it belongs";
    case SHIP_OUTBOX_GONE:
        return "it was removed while in use";
    case SHIP_NOT_MOUNTED:
        return "it is on another kind of file system than it was; is the share mounted?";
    case SHIP_COURIER_DIED:
        return "the process that ships it was killed";
    case SHIP_NO_DESTINATION:
        return "it is not there; mount its share, or make it again";
    case SHIP_INCOMPLETE:
        return "the job did not succeed, so its output has not replaced it";
    case OUTBOX_IN_USE:
        return "its job, or another 'hither recover', is still running";
    case OUTBOX_DAMAGED:
        return "it does not say where its files go, or is of a later version of hither";
    default:
        return archives_error_text(error);
    }
}

void shipping_say_room(const struct outbox *outbox, uint64_t room)
{
    say("output goes to %s by way of the folder %s, which has room for %s%s.",
        show(outbox->order.destination).text, show(outbox->local).text, format_size(room).text,
        outbox_is_in_memory(outbox) ? "; that is RAM, and counts against the job's memory" : "");
}

void shipping_say_trouble(const struct tracking *tracking)
{
    say("output is not arriving: %s: %s. hither keeps trying.", show(tracking->culprit).text,
        shipping_error_text(tracking->error));
}

void shipping_show_progress(struct progress *progress, const struct tracking *tracking, double rate)
{
    progress_show(progress, "shipping output: %s left, %s/s",
                  amount_of(tracking->left_files, tracking->left_bytes).text,
                  format_size((uint64_t)rate).text);
}

void shipping_say_arrived(const struct outbox *outbox, const struct tracking *tracking,
                          double waited)
{
    struct shown destination = show(outbox->order.destination);
    char after[160] = "";
    if (waited > 0)
        snprintf(after, sizeof after, ", %s after the job ended", format_seconds(waited).text);
    if (tracking->removed)
        snprintf(after + strlen(after), sizeof after - strlen(after),
                 "; %s that the job removed went from there", format_count(tracking->removed).text);
    if (tracking->lacks_folder)
        say("the job removed its output folder; what had arrived in %s by then stays.",
            destination.text);
    else if (tracking->files || tracking->removed)
        say("%s arrived in %s%s.", amount_of(tracking->files, tracking->bytes).text,
            destination.text, after);
    else
        say("the job left no new file for %s; it must write to {output} or $HITHER_OUTPUT.",
            destination.text);
    if (tracking->specials)
        say("FIFOs, sockets and devices are not shipped; there %s %s.",
            tracking->specials == 1 ? "was" : "were", format_count(tracking->specials).text);
}

void shipping_say_spared(const struct outbox *outbox, const struct tracking *tracking)
{
    if (tracking->spared)
        say("the job removed %s file%s that it had started with, such as %s, but %s keeps them; "
            "--output-prune would not.",
            format_count(tracking->spared).text, tracking->spared == 1 ? "" : "s",
            show(tracking->first_spared).text, show(outbox->order.destination).text);
}

void shipping_say_undelivered(const struct outbox *outbox, const struct tracking *tracking)
{
    struct shown path = show_word(outbox->path);
    if (tracking->error == SHIP_INCOMPLETE)
        say("left alone %s: %s.", show(tracking->culprit).text,
            shipping_error_text(tracking->error));
    if (tracking->error == SHIP_CLASHES || tracking->error == SHIP_INCOMPLETE) {
        say("to replace what is there, run 'hither recover --force %s'; to keep it, and drop what "
            "has not arrived, 'hither recover --discard %s'.",
            path.text, path.text);
        return;
    }
    say("not all output has arrived: %s: %s.", show(tracking->culprit).text,
        shipping_error_text(tracking->error));
    if (tracking->error == SHIP_OUTBOX_GONE)
        say("what had not been shipped by then is lost.");
    else if (tracking->left_files)
        say("%s wait%s on this node; finish with: hither recover %s",
            amount_of(tracking->left_files, tracking->left_bytes).text,
            tracking->left_files == 1 ? "s" : "", path.text);
    else
        say("it is kept on this node; finish with: hither recover %s", path.text);
}

void shipping_say_clashes(const struct outbox *outbox, const struct tracking *tracking,
                          bool were_replaced)
{
    for (uint64_t i = 0; i < tracking->clashes && i < NAMED_CLASHES; i++)
        say("%s %s%s%s, which %s newer than the job's.", were_replaced ? "replaced" : "left alone",
            show(outbox->order.destination).text, *tracking->clash_names[i] ? "/" : "",
            show(tracking->clash_names[i]).text, were_replaced ? "was" : "is");
    if (tracking->clashes > NAMED_CLASHES)
        say("and %s more like that.", format_count(tracking->clashes - NAMED_CLASHES).text);
}

void shipping_print_outbox(const struct outbox *outbox, const struct tracking *tracking,
                           const char *state)
{
    char started[32] = "";
    struct tm time;
    if (localtime_r(&outbox->started, &time))
        strftime(started, sizeof started, "%Y-%m-%d %H:%M", &time);
    printf("%s\n", show(outbox->path).text);
    printf("  for      %s\n", show(outbox->order.destination).text);
    printf("  job      %s, started %s\n", show(outbox->order.command).text, started);
    printf("  %-7s  %s\n", state, amount_of(tracking->left_files, tracking->left_bytes).text);
    if (tracking->error)
        printf("  also     %s: %s\n", show(tracking->culprit).text,
               shipping_error_text(tracking->error));
}

json_t *shipping_json(const struct outbox *outbox, const struct tracking *tracking,
                      const char *state)
{
    json_t *clashes = json_array();
    for (uint64_t i = 0; i < tracking->clashes && i < NAMED_CLASHES; i++)
        json_array_append_new(clashes, json_text(tracking->clash_names[i]));
    json_t *root = json_pack("{so ss}", "path", json_text(outbox->path), "state", state);
    json_put(root, "destination", json_text_or_null(outbox->order.destination));
    json_put(root, "command", json_text_or_null(outbox->order.command));
    json_put(root, "started", json_integer(outbox->started));
    json_put(root, "files", json_count(tracking->files));
    json_put(root, "bytes", json_count(tracking->bytes));
    json_put(root, "waiting_files", json_count(tracking->left_files));
    json_put(root, "waiting_bytes", json_count(tracking->left_bytes));
    json_put(root, "newer_files", json_count(tracking->clashes));
    json_put(root, "newer", clashes);
    json_put(root, "error",
             json_text_or_null(tracking->error ? shipping_error_text(tracking->error) : NULL));
    json_put(root, "error_path", json_text_or_null(tracking->error ? tracking->culprit : NULL));
    return root;
}
