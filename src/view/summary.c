#include "view/summary.h"

#include "sys/numbers.h"
#include "util/quote.h"
#include "util/text.h"
#include "util/units.h"
#include "view/message.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A reason is named if it has cost this long, and a tenth of the run. */
enum { NOTICEABLE_WAIT = MILLISECOND, WORTH_NAMING = 100 * MILLISECOND };

/* A part of a sentence. */
struct clause {
    char text[sizeof(struct shown) + 256];
};

__attribute__((format(printf, 1, 2))) static struct clause clause(const char *format, ...)
{
    struct clause result;
    va_list rest;
    va_start(rest, format);
    (void)vsnprintf(result.text, sizeof result.text, format, rest);
    va_end(rest);
    return result;
}

static struct clause counted(uint64_t count, const char *noun)
{
    return clause("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

/* Bytes that came from the cache may have come from the storage a moment before. */
static struct clause after_fetching(const struct summary *summary)
{
    return summary->fetched_bytes
               ? clause(" after fetching %s to %s in this run",
                        format_size(summary->fetched_bytes).text,
                        summary->is_of_ranks ? "the nodes' caches" : show(summary->cache).text)
               : (struct clause){""};
}

/* What the reason has cost, or NULL if it has not occurred. */
static const struct reason_total *total_of(const struct totals *totals, enum reason reason)
{
    for (size_t i = 0; i < totals->reason_count; i++)
        if (totals->reasons[i].reason == reason)
            return &totals->reasons[i];
    return NULL;
}

/* The helper counts them. It does not hear of a file that is too new to cache, it misses some if
 * the job outruns it, and its count is lost if it dies. */
static struct clause files_opened(const struct summary *summary)
{
    bool is_all = summary->files && !summary->has_dropped_events &&
                  !total_of(&summary->totals, REASON_CHANGED_LATELY);
    return clause("%s%s", is_all ? "" : "at least ",
                  counted(max_u64(summary->files, 1), "file").text);
}

/* Nobody sees how much of a map the job touches, so maps are counted and not measured. */
static void say_read(const struct summary *summary)
{
    const struct totals *totals = &summary->totals;
    uint64_t read = totals->cached_bytes + totals->remote_bytes;
    uint64_t maps = totals->cached_maps + totals->remote_maps;
    struct clause files = files_opened(summary);
    if (read)
        say("read %s from %s on shared storage, %d%% of it from the cache%s%s%s.",
            format_size(read).text, files.text, percent_of(totals->cached_bytes, read),
            after_fetching(summary).text,
            summary->read_ahead && totals->remote_bytes ? "; hither read ahead in the rest" : "",
            maps ? clause("; %" PRIu64 " of %s came from the cache", totals->cached_maps,
                          counted(maps, "memory map").text)
                       .text
                 : "");
    else if (maps)
        say("mapped %s on shared storage into memory, %d%% of it from the cache%s.", files.text,
            percent_of(totals->cached_maps, maps), after_fetching(summary).text);
    else if (totals->opens)
        say("the job opened %s on shared storage, but no reads were seen.", files.text);
    else if (totals->cached_lookups)
        say("the job looked at names on shared storage; hither answered %s from the cache.",
            counted(totals->cached_lookups, "lookup").text);
    else
        say("the job used shared storage, but hither saw it read no file there.");
}

static void say_foreseen(const struct summary *summary)
{
    uint64_t scouts = summary->totals.scouts;
    enum { WORTH_A_LINE = 50 };
    if (summary->origin_reads >= WORTH_A_LINE && (summary->foreseen_reads || scouts))
        say("foresaw %d%% of the %s that went to the storage%s.",
            percent_of(summary->foreseen_reads, summary->origin_reads),
            counted(summary->origin_reads, "scattered read").text,
            scouts ? clause(", with %s", counted(scouts, "scout").text).text : "");
}

const struct reason_total *totals_hidden_reason(const struct totals *totals)
{
    for (size_t i = 0; i < totals->reason_count; i++)
        if (reason_hides_reads(totals->reasons[i].reason))
            return &totals->reasons[i];
    return NULL;
}

/* The timed waits may be a small part of the whole where reads were out of sight. */
static void say_waited(const struct summary *summary)
{
    const struct totals *totals = &summary->totals;
    const struct reason_total *hidden = totals_hidden_reason(totals);
    struct quantity elapsed = format_duration(summary->elapsed);
    struct clause timed =
        totals->waited < NOTICEABLE_WAIT
            ? (struct clause){""}
            : clause(" beyond the %s that hither timed", format_duration(totals->waited).text);
    if (hidden)
        say("its wait for storage is unknown%s, since hither cannot see the reads of %s%s; 'hither "
            "why' can.",
            timed.text, reason_text(hidden->reason)->phrase,
            *hidden->path ? clause(" (such as %s)", show(hidden->path).text).text : "");
    else if (totals->remote_maps || summary->unseen)
        say("its wait for storage is unknown%s, since hither cannot see the reads of %s; 'hither "
            "why' can.",
            timed.text,
            summary->unseen ? "all of its processes" : "maps that are not of the cache");
    else if (totals->waited < NOTICEABLE_WAIT)
        say("the job was not seen to wait for storage in %s.", elapsed.text);
    else
        say("the job still waited at least %s for storage%s in %s.",
            format_duration(totals->waited).text,
            totals->waited > summary->elapsed ? " (all threads together)" : "", elapsed.text);
}

/* The reason that has cost the most, or NULL if that cost is trifling. */
static const struct reason_total *costliest(const struct summary *summary)
{
    const struct reason_total *first = summary->totals.reasons;
    return summary->totals.reason_count &&
                   first->waited >= max_u64(WORTH_NAMING, summary->elapsed / 10)
               ? first
               : NULL;
}

static bool is_spared_by_frozen(enum reason reason)
{
    return reason == REASON_OUTSIDE_INPUT || reason == REASON_CHECK_DUE ||
           reason == REASON_FIRST_LOOKUP;
}

bool summary_blames_checks(const struct summary *summary)
{
    return costliest(summary) && is_spared_by_frozen(costliest(summary)->reason) &&
           !summary->costliest_is_frozen;
}

static bool has_cache_trouble(const struct summary *summary)
{
    return summary->helper_died || summary->cache_error || summary->cache_slow ||
           summary->cache_full || summary->ranks_had_trouble;
}

/* Trouble with the cache has a line of its own, which says what to do first. */
static struct clause what_would_help(const struct summary *summary, enum reason reason)
{
    const char *help = reason_text(reason)->help;
    if (!help || has_cache_trouble(summary))
        return (struct clause){""};
    if (is_spared_by_frozen(reason))
        return *summary->checked_dir && !summary->has_found_change
                   ? clause("; --frozen %s spares that, if nothing in that folder changes",
                            show_word(summary->checked_dir).text)
                   : (struct clause){""};
    if (reason == REASON_LIVE_DATABASE && summary->costliest_is_frozen)
        help = "if nothing writes to them, give SQLite immutable=1";
    return clause("; %s", help);
}

static void say_costliest(const struct summary *summary)
{
    const struct reason_total *total = costliest(summary);
    if (total)
        say("the longest wait that hither timed, %s, was for %s%s%s%s.",
            format_duration(total->waited).text, reason_text(total->reason)->phrase,
            *total->path ? ", above all " : "", show(total->path).text,
            what_would_help(summary, total->reason).text);
}

/* No wait is timed in a map, so these never count as the costliest. Returns whether there were any.
 */
static bool say_way_out(const struct summary *summary, enum reason reason)
{
    const struct reason_total *total = total_of(&summary->totals, reason);
    if (total && total != costliest(summary))
        say("%s are read from the storage in each run; %s.", reason_text(reason)->phrase,
            reason_text(reason)->help);
    return total;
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

void summary_say_cache_trouble(const struct summary *summary)
{
    if (!summary->totals.opens)
        return;
    if (summary->helper_died)
        say("hither's helper died early, so the job read from the storage itself after that.");
    else if (summary->cache_error)
        say("the cache in %s failed (%s); choose another with --cache.", show(summary->cache).text,
            strerror(-summary->cache_error));
    else if (summary->cache_slow)
        say("%s answers no faster than the shared storage; try --cache /dev/shm/hither.",
            show(summary->cache).text);
    else if (summary->cache_full && summary->cache_in_memory) /* so a larger size is no cure */
        say("the cache ran out of room for the %s read. It is in RAM, where it counts against the "
            "job's memory; name a folder on a local disk with --cache.",
            format_size(summary->wanted_bytes).text);
    else if (summary->cache_full &&
             summary->wanted_bytes > summary->cache_size - summary->cache_size / 20)
        say_size_needed(summary);
    else if (summary->cache_full)
        say("the cache ran out of room, where about %s would have held it all; see --cache, "
            "--cache-size and --cache-reserve.",
            format_size(summary->wanted_bytes).text);
}

/* For a job that has written to the storage, and read nothing there. */
static void say_written(const struct summary *summary, const struct reason_total *written)
{
    if (!summary->has_output && written != costliest(summary)) /* whose own advice is the same */
        say("the job wrote straight to shared storage%s; with --write-back it can write at "
            "local speed.",
            *written->path ? clause(" (such as %s)", show(written->path).text).text : "");
}

void summary_print(const struct summary *summary)
{
    const struct totals *totals = &summary->totals;
    const struct reason_total *written = total_of(totals, REASON_WRITTEN);
    if (totals->opens || written || totals->cached_lookups || totals->remote_lookups ||
        totals_hidden_reason(totals) || costliest(summary)) {
        say_read(summary);
        if (total_of(totals, REASON_IN_MEMORY))
            say("some large files were read from this node's page cache, which still had them.");
        say_foreseen(summary);
        say_waited(summary);
        say_costliest(summary);
        bool has_way_out = say_way_out(summary, REASON_LMDB_LOCK);
        has_way_out |= say_way_out(summary, REASON_WRITABLE_MAP);
        if (written && !has_way_out && !totals->cached_bytes && !totals->remote_bytes)
            say_written(summary, written);
    } else if (summary->unseen) {
        say("nothing that hither saw the job read was on remote storage.");
    } else if (!summary->has_output && !summary->is_partial) {
        say("nothing that the job read was on remote storage, so there was nothing to speed up.");
        if (!summary->was_submitted)
            say("if its data is on a slow disk that only looks local, name the folder with "
                "--path.");
    }
    if (summary->unseen)
        say_unseen(summary);
    summary_say_cache_trouble(summary);
}

/* Nodes may have read the same files, so the count of those is only a lower bound. */
void summary_add(struct summary *sum, const struct summary *part)
{
    if (part->totals.waited > sum->totals.waited || !*sum->checked_dir)
        memcpy(sum->checked_dir, part->checked_dir, sizeof sum->checked_dir);
    if (!sum->unseen)
        memcpy(sum->unseen_name, part->unseen_name, sizeof sum->unseen_name);
    totals_add(&sum->totals, &part->totals);
    sum->has_dropped_events |= part->has_dropped_events || (sum->files && part->files);
    sum->files = max_u64(sum->files, part->files);
    sum->fetched_bytes += part->fetched_bytes;
    sum->origin_reads += part->origin_reads;
    sum->foreseen_reads += part->foreseen_reads;
    sum->unseen += part->unseen;
    sum->has_found_change |= part->has_found_change;
    sum->costliest_is_frozen |= part->costliest_is_frozen;
    sum->read_ahead |= part->read_ahead;
    sum->ranks_had_trouble |= has_cache_trouble(part);
    sum->is_partial |= part->is_partial;
    sum->is_of_ranks = true;
}
