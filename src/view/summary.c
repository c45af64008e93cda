#include "view/summary.h"

#include "util/text.h"
#include "util/units.h"
#include "view/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { NOTICEABLE_WAIT = 1000 }; /* microseconds */

static void say_read(const struct summary *summary)
{
    uint64_t read = summary->cached_bytes + summary->remote_bytes;
    uint64_t mapped = summary->cached_map_bytes + summary->remote_map_bytes;
    char what[128] = "";
    char files[64] = "files";
    if (summary->files)
        snprintf(files, sizeof files, "%" PRIu64 " file%s", summary->files,
                 summary->files > 1 ? "s" : "");
    if (!read && !mapped) {
        say("the job opened %s on shared storage, but no reads were seen.", files);
        return;
    }
    if (read && mapped)
        snprintf(what, sizeof what, "read %s and mapped %s", format_size(read).text,
                 format_size(mapped).text);
    else
        snprintf(what, sizeof what, "%s %s", read ? "read" : "mapped",
                 format_size(read + mapped).text);
    /* Rounded down: 100% means all of it. */
    double share =
        (double)(summary->cached_bytes + summary->cached_map_bytes) / (double)(read + mapped);
    say("%s from %s on shared storage, %d%% of it from the cache%s.", what, files,
        (int)(100 * share),
        summary->read_ahead && share < 1 ? "; hither read ahead in the rest" : "");
}

static void say_waited(const struct summary *summary)
{
    char fetched[sizeof(struct shown) + 64] = "nothing was added to the cache";
    if (summary->fetched_bytes)
        snprintf(fetched, sizeof fetched, "%s was fetched to %s",
                 format_size(summary->fetched_bytes).text, show(summary->cache).text);
    if (summary->waited < NOTICEABLE_WAIT)
        say("the job was not seen to wait for storage in %s; %s.",
            format_duration(summary->elapsed).text, fetched);
    else
        say("the job still waited at least %s for storage%s in %s; %s.",
            format_duration(summary->waited).text,
            summary->waited > summary->elapsed ? " (all threads together)" : "",
            format_duration(summary->elapsed).text, fetched);
}

static void say_unseen(const struct summary *summary)
{
    bool several = summary->unseen > 1;
    say("%" PRIu32 " process%s ran without hither's library (%s%s): static, setuid, in a container "
        "or with a scrubbed environment.",
        summary->unseen, several ? "es" : "", several ? "such as " : "",
        show(summary->unseen_name).text);
}

/* With a little to spare, and rounded up to what can be typed. */
static void say_size_needed(const struct summary *summary)
{
    const uint64_t mega = 1000000;
    uint64_t needed = (summary->wanted_bytes + summary->wanted_bytes / 20) / mega + 1;
    bool giga = needed >= 10000;
    needed = giga ? needed / 1000 + 1 : needed;
    const char *unit = giga ? "GB" : "MB";
    if (summary->hidden_limiter)
        say("nothing was cached, as %s may end a job that fills %s, and does not say at what size; "
            "if the job may use %" PRIu64 " %s more there, say so with --cache-size.",
            summary->hidden_limiter, show(summary->cache).text, needed, unit);
    else
        say("the cache was too small; about --cache-size %" PRIu64 "%s would have held it all.",
            needed, unit);
}

/* No size is advised, since the job may have no memory to spare for it. */
static void say_memory_is_short(const struct summary *summary)
{
    say("the cache ran out of room for the %s read. It is in RAM, where it counts against the "
        "job's "
        "memory; name a folder on a local disk with --cache.",
        format_size(summary->wanted_bytes).text);
}

static void say_next_step(const struct summary *summary)
{
    if (summary->helper_died)
        say("hither's helper died early, so the job read from the storage itself after that.");
    else if (summary->cache_error)
        say("the cache in %s failed (%s); choose another with --cache.", show(summary->cache).text,
            strerror(summary->cache_error));
    else if (summary->cache_slow)
        say("%s answers no faster than the shared storage; try --cache /dev/shm/hither.",
            show(summary->cache).text);
    else if (summary->cache_full && summary->cache_in_memory)
        say_memory_is_short(summary);
    else if (summary->cache_full &&
             summary->wanted_bytes > summary->cache_size - summary->cache_size / 20)
        say_size_needed(summary);
    else if (summary->cache_full)
        say("the cache ran out of room, where about %s would have held it all; see --cache, "
            "--cache-size and --cache-reserve.",
            format_size(summary->wanted_bytes).text);
    else if (summary_blames_checks(summary))
        say("checking cached files for changes took %s; --frozen %s spares that, if nothing in "
            "that folder changes.",
            format_duration(summary->checked).text,
            summary->checked_dir ? show(summary->checked_dir).text : "DIR");
}

void summary_print(const struct summary *summary)
{
    if (summary->opens) {
        say_read(summary);
        say_waited(summary);
    } else if (summary->unseen) {
        say("nothing that hither saw the job read was on remote storage.");
    } else if (!summary->uploads_output) {
        say("nothing that the job read was on remote storage, so there was nothing to speed up.");
        say(summary->waited ? "it only looked at names there, and those go to the storage."
                            : "if its data is on a slow disk that only looks local, name the "
                              "folder with --path.");
    }
    if (summary->unseen)
        say_unseen(summary);
    if (summary->opens)
        say_next_step(summary);
}
