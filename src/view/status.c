#include "view/status.h"

#include "util/json.h"
#include "util/text.h"
#include "util/units.h"
#include "view/summary.h"

enum { MOST_REASONS = 3 };

static void print_reasons(const struct totals *totals, FILE *out)
{
    for (size_t i = 0; i < totals->reason_count && i < MOST_REASONS; i++) {
        const struct reason_total *total = &totals->reasons[i];
        if (!total->waited)
            break;
        fprintf(out, "           %s for %s%s%s\n", format_duration(total->waited).text,
                reason_text(total->reason)->phrase, *total->path ? ", above all " : "",
                show(total->path).text);
    }
    const struct reason_total *hidden = totals_hidden_reason(totals);
    if (hidden)
        fprintf(out, "  Unseen:  the reads and waits for %s\n",
                reason_text(hidden->reason)->phrase);
}

static void print_run(const struct run_status *run, FILE *out)
{
    const struct totals *totals = &run->totals;
    uint64_t read = totals->cached_bytes + totals->remote_bytes;
    fprintf(out, "%s\n", show(run->command).text);
    fprintf(out, "  Process: %d, running for %s\n", run->pid, format_duration(run->elapsed).text);
    if (run->lacks_helper)
        fprintf(out, "  Helper:  %s, so nothing more is fetched\n",
                run->was_killed ? "gone, since the job's 'hither run' was killed"
                                : "dead or stalled");
    if (run->launches)
        fputs("  Ranks:   not counted here; 'hither status' on their nodes shows them\n", out);
    if (read)
        fprintf(out, "  Read:    %s, %d%% of it from the cache; now %s/s\n", format_size(read).text,
                percent_of(totals->cached_bytes, read), format_size((uint64_t)run->read_rate).text);
    else
        fputs("  Read:    nothing from shared storage so far\n", out);
    fprintf(out, "  Fetched: %s to %s; now %s/s\n", format_size(run->fetched_bytes).text,
            show(run->cache).text, format_size((uint64_t)run->fetch_rate).text);
    if (run->backlog_files)
        fprintf(out, "  Output:  %s in %s file%s still to upload\n",
                format_size(run->backlog_bytes).text, format_count(run->backlog_files).text,
                run->backlog_files == 1 ? "" : "s");
    if (totals->waited)
        fprintf(out, "  Waited:  at least %s for storage\n", format_duration(totals->waited).text);
    print_reasons(totals, out);
}

void status_print(const struct run_status *runs, size_t count, FILE *out)
{
    if (!count)
        fputs("No run of yours is going on on this node. If one has a --cache of its own, give "
              "that here too.\n",
              out);
    for (size_t i = 0; i < count; i++) {
        if (i)
            fputc('\n', out);
        print_run(&runs[i], out);
    }
}

static json_t *reasons_json(const struct totals *totals)
{
    json_t *reasons = json_array();
    for (size_t i = 0; i < totals->reason_count; i++) {
        const struct reason_total *total = &totals->reasons[i];
        const struct reason_text *text = reason_text(total->reason);
        json_t *item = json_object();
        json_put(item, "reason", json_string(text->name));
        json_put(item, "count", json_count(total->calls));
        json_put(item, "waited_seconds", json_number(usec_to_seconds(total->waited)));
        json_put(item, "path", json_text_or_null(total->path));
        json_put(item, "help", json_text_or_null(text->help));
        (void)json_array_append_new(reasons, item);
    }
    return reasons;
}

static json_t *run_json(const struct run_status *run)
{
    const struct totals *totals = &run->totals;
    uint64_t read = totals->cached_bytes + totals->remote_bytes;
    json_t *json = json_object();
    json_put(json, "pid", json_integer(run->pid));
    json_put(json, "killed", json_boolean(run->was_killed));
    json_put(json, "helper_alive", json_boolean(!run->lacks_helper));
    json_put(json, "command", json_text(run->command));
    json_put(json, "cache", json_text(run->cache));
    json_put(json, "elapsed_seconds", json_number(usec_to_seconds(run->elapsed)));
    json_put(json, "read_bytes", json_count(read));
    json_put(json, "cached_bytes", json_count(totals->cached_bytes));
    json_put(json, "cached_fraction",
             read ? json_number((double)totals->cached_bytes / (double)read) : json_null());
    json_put(json, "maps", json_count(totals->cached_maps + totals->remote_maps));
    json_put(json, "cached_maps", json_count(totals->cached_maps));
    json_put(json, "cached_lookups", json_count(totals->cached_lookups));
    json_put(json, "fetched_bytes", json_count(run->fetched_bytes));
    json_put(json, "read_rate", json_number(run->read_rate));
    json_put(json, "fetch_rate", json_number(run->fetch_rate));
    json_put(json, "waited_seconds", json_number(usec_to_seconds(totals->waited)));
    json_put(json, "backlog_files", json_count(run->backlog_files));
    json_put(json, "backlog_bytes", json_count(run->backlog_bytes));
    json_put(json, "reasons", reasons_json(totals));
    return json;
}

void status_print_json(const struct run_status *runs, size_t count, FILE *out)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        (void)json_array_append_new(list, run_json(&runs[i]));
    json_print(json_pack("{so}", "runs", list), out);
}
