#include "view/report.h"

#include "util/json.h"
#include "util/text.h"
#include "view/breakdown.h"

static json_t *parts_json(const double seconds[static ACT_COUNT])
{
    json_t *object = json_object();
    for (enum part part = 0; part < PART_COUNT; part++)
        json_put(object, part_key(part), json_number(part_seconds(seconds, part)));
    return object;
}

/* Unlike a terminal, JSON can hold the job's command as it is. */
static json_t *command_json(const struct finding *finding)
{
    char whole[REPORT_TEXT + RECORD_COMMAND];
    if (!finding->job || !is_utf8(finding->job))
        return json_text_or_null(finding->command);
    snprintf(whole, sizeof whole, "%.*s%s", (int)finding->job_at, finding->command, finding->job);
    return json_string(whole);
}

static json_t *finding_json(const struct finding *finding)
{
    json_t *object = json_object();
    json_put(object, "cause", json_text_or_null(finding->cause));
    json_put(object, "seconds", json_number(finding->seconds));
    json_put(object, "evidence", json_text_or_null(finding->evidence));
    json_put(object, "advice", json_text_or_null(finding->advice));
    json_put(object, "command", command_json(finding));
    json_put(object, "folder", json_text_or_null(finding->location.path));
    json_put(object, "mount", json_text_or_null(finding->location.mount));
    json_put(object, "type", json_text_or_null(finding->location.type));
    return object;
}

static json_t *dir_json(const struct dir *dir)
{
    json_t *object = json_object();
    json_put(object, "path", json_text_or_null(dir->location.path));
    json_put(object, "mount", json_text_or_null(dir->location.mount));
    json_put(object, "type", json_text_or_null(dir->location.type));
    json_put(object, "remote", json_boolean(dir->location.remote));
    json_put(object, "seconds", json_number(storage_seconds(dir->seconds)));
    json_put(object, "parts", parts_json(dir->seconds));
    return object;
}

static json_t *baseline_json(const struct record *baseline)
{
    json_t *object = json_object();
    json_put(object, "host", json_text_or_null(baseline->host));
    json_put(object, "elapsed_seconds", json_number(baseline->elapsed));
    json_put(object, "parts", parts_json(baseline->seconds));
    return object;
}

static json_t *runs_json(const struct report *report)
{
    json_t *object = json_object();
    json_put(object, "count", json_count(report->run_count));
    json_put(object, "fastest_seconds", json_number(report->fastest));
    json_put(object, "median_seconds", json_number(report->median));
    json_put(object, "slowest_seconds", json_number(report->slowest));
    return object;
}

static json_t *straggler_json(const struct straggler *run)
{
    json_t *object = json_object();
    json_put(object, "file", json_text_or_null(run->file));
    json_put(object, "host", json_text_or_null(run->host));
    json_put(object, "elapsed_seconds", json_number(run->elapsed));
    json_put(object, "cause", json_text_or_null(run->cause));
    return object;
}

static json_t *ranks_json(const struct record_ranks *ranks)
{
    json_t *slowest = json_array();
    for (const struct rank_figures *at = ranks->slowest; at < ranks->slowest + ranks->slowest_count;
         at++) {
        json_t *rank = json_object();
        json_put(rank, "rank", json_count(at->rank));
        json_put(rank, "host", json_text_or_null(at->host));
        json_put(rank, "command", json_text_or_null(at->command));
        json_put(rank, "elapsed_seconds", json_number(at->elapsed));
        json_put(rank, "lost_seconds", json_number(at->lost));
        json_put(rank, "cause", json_text_or_null(at->cause));
        json_array_append_new(slowest, rank);
    }
    json_t *object = json_object();
    json_put(object, "count", json_count(ranks->attendance.heard));
    json_put(object, "nodes", json_count(ranks->attendance.nodes));
    json_put(object, "launches", json_count(ranks->attendance.launches));
    json_put(object, "missing", json_text_or_null(ranks->attendance.missing));
    json_put(object, "job_seconds", json_number(ranks->job_elapsed));
    json_put(object, "reported",
             ranks->is_of_slowest ? json_count(ranks->slowest->rank) : json_null());
    json_put(object, "slowest", slowest);
    return object;
}

/* Every key is always there, so that a script need not know which form it is reading. */
void report_print_json(const struct report *report, FILE *out)
{
    const struct record *record = report->record;
    const struct dir *costliest[COSTLIEST_DIRS];
    json_t *findings = json_array();
    json_t *notes = json_array();
    json_t *dirs = json_array();
    json_t *stragglers = json_array();
    for (size_t i = 0; i < report->finding_count; i++)
        json_array_append_new(findings, finding_json(&report->findings[i]));
    for (size_t i = 0; i < report->note_count; i++)
        json_array_append_new(notes, json_text(report->notes[i]));
    for (size_t i = 0, count = costliest_dirs(record, costliest); i < count; i++)
        json_array_append_new(dirs, dir_json(costliest[i]));
    for (size_t i = 0; i < report->straggler_count; i++)
        json_array_append_new(stragglers, straggler_json(&report->stragglers[i]));

    json_t *root = json_object();
    json_put(root, "verdict", json_text(report->verdict));
    json_put(root, "command", json_text_or_null(record->command));
    json_put(root, "host", json_text_or_null(record->host));
    json_put(root, "exit_status",
             record->exit_status < 0 ? json_null() : json_integer(record->exit_status));
    json_put(root, "finished", json_boolean(record->finished));
    json_put(root, "elapsed_seconds", json_number(record->elapsed));
    json_put(root, "parts", parts_json(record->seconds));
    json_put(root, "findings", findings);
    json_put(root, "predicted_seconds",
             report->predicted > 0 ? json_number(report->predicted) : json_null());
    json_put(root, "notes", notes);
    json_put(root, "folders", dirs);
    json_put(root, "baseline", report->baseline ? baseline_json(report->baseline) : json_null());
    json_put(root, "runs", report->run_count ? runs_json(report) : json_null());
    json_put(root, "stragglers", stragglers);
    json_put(root, "interference", json_text_or_null(report->interference));
    json_put(root, "ranks",
             record->ranks.attendance.launches ? ranks_json(&record->ranks) : json_null());
    json_print(root, out);
}
