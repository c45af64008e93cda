#include "view/report.h"

#include "base/json.h"
#include "view/breakdown.h"

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

static json_t *parts_json(const double seconds[static ACT_COUNT])
{
    json_t *object = json_object();
    for (enum part part = 0; part < PART_COUNT; part++)
        set(object, part_key(part), json_number(part_seconds(seconds, part)));
    return object;
}

static json_t *finding_json(const struct finding *finding)
{
    json_t *object = json_object();
    set(object, "cause", text_or_null(finding->cause));
    set(object, "seconds", json_number(finding->seconds));
    set(object, "evidence", text_or_null(finding->evidence));
    set(object, "advice", text_or_null(finding->advice));
    set(object, "command", text_or_null(finding->command));
    set(object, "folder", text_or_null(finding->folder));
    set(object, "mount", text_or_null(finding->mount));
    set(object, "type", text_or_null(finding->type));
    return object;
}

static json_t *findings_json(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->finding_count; i++)
        json_array_append_new(array, finding_json(&report->findings[i]));
    return array;
}

static json_t *notes_json(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->note_count; i++)
        json_array_append_new(array, json_text(report->notes[i]));
    return array;
}

static json_t *folder_json(const struct folder *folder)
{
    json_t *object = json_object();
    set(object, "path", text_or_null(folder->path));
    set(object, "mount", text_or_null(folder->mount));
    set(object, "type", text_or_null(folder->type));
    set(object, "remote", json_boolean(folder->remote));
    set(object, "seconds", json_number(storage_seconds(folder->seconds)));
    set(object, "parts", parts_json(folder->seconds));
    return object;
}

static json_t *folders_json(const struct record *record)
{
    const struct folder *folders[COSTLIEST_FOLDERS];
    size_t count = costliest_folders(record, folders);
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, folder_json(folders[i]));
    return array;
}

static json_t *baseline_json(const struct record *baseline)
{
    json_t *object = json_object();
    set(object, "host", text_or_null(baseline->host));
    set(object, "elapsed_seconds", json_number(baseline->elapsed));
    set(object, "parts", parts_json(baseline->seconds));
    return object;
}

static json_t *runs_json(const struct report *report)
{
    json_t *object = json_object();
    set(object, "count", json_count(report->run_count));
    set(object, "fastest_seconds", json_number(report->fastest));
    set(object, "median_seconds", json_number(report->median));
    set(object, "slowest_seconds", json_number(report->slowest));
    return object;
}

static json_t *straggler_json(const struct run_name *run)
{
    json_t *object = json_object();
    set(object, "file", text_or_null(run->file));
    set(object, "host", text_or_null(run->host));
    set(object, "elapsed_seconds", json_number(run->elapsed));
    set(object, "cause", text_or_null(run->cause));
    return object;
}

static json_t *stragglers_json(const struct report *report)
{
    json_t *array = json_array();
    for (size_t i = 0; i < report->straggler_count; i++)
        json_array_append_new(array, straggler_json(&report->stragglers[i]));
    return array;
}

/* Every key is always there, so that a script need not know which form it is reading. */
void report_print_json(const struct report *report, FILE *out)
{
    const struct record *record = report->record;
    json_t *root = json_object();
    set(root, "verdict", json_text(report->verdict));
    set(root, "command", text_or_null(record->command));
    set(root, "host", text_or_null(record->host));
    set(root, "exit_status",
        record->exit_status < 0 ? json_null() : json_integer(record->exit_status));
    set(root, "finished", json_boolean(record->finished));
    set(root, "elapsed_seconds", json_number(record->elapsed));
    set(root, "parts", parts_json(record->seconds));
    set(root, "findings", findings_json(report));
    set(root, "predicted_seconds",
        report->predicted > 0 ? json_number(report->predicted) : json_null());
    set(root, "notes", notes_json(report));
    set(root, "folders", folders_json(record));
    set(root, "baseline", report->baseline ? baseline_json(report->baseline) : json_null());
    set(root, "runs", report->run_count ? runs_json(report) : json_null());
    set(root, "stragglers", stragglers_json(report));
    set(root, "interference", text_or_null(report->interference));
    json_print(root, out);
}
