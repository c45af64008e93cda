#include "probe/results.h"

#include "probe/advice.h"
#include "util/json.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const struct figure_facts figure_facts[FIG_COUNT] = {
    [FIG_LOOKUP] = {"lookup_ms", "lookup", UNIT_MS},
    [FIG_LOOKUP_TAIL] = {"lookup_p99_ms", "slowest lookups", UNIT_MS},
    [FIG_OPEN] = {"open_ms", "open", UNIT_MS},
    [FIG_OPEN_TAIL] = {"open_p99_ms", "slowest opens", UNIT_MS},
    [FIG_LOCK] = {"lock_ms", "lock", UNIT_MS},
    [FIG_LOCK_TAIL] = {"lock_p99_ms", "slowest locks", UNIT_MS},
    [FIG_RANDOM_READ] = {"random_read_ms", "4 KiB read", UNIT_MS},
    [FIG_RANDOM_READ_TAIL] = {"random_read_p99_ms", "slowest 4 KiB reads", UNIT_MS},
    [FIG_RANDOM_RATE] = {"random_reads_per_second", "4 KiB reads", UNIT_RATE},
    [FIG_RANDOM_PEAK] = {"parallel_random_reads_per_second", "parallel 4 KiB reads", UNIT_RATE},
    [FIG_RANDOM_READERS] = {"random_read_concurrency", "useful random readers", UNIT_COUNT},
    [FIG_STREAM] = {"stream_bytes_per_second", "stream", UNIT_BYTE_RATE},
    [FIG_STREAM_PEAK] = {"parallel_bytes_per_second", "many streams", UNIT_BYTE_RATE},
    [FIG_STREAM_READERS] = {"concurrency", "useful streams", UNIT_COUNT},
    [FIG_SMALL_FILES] = {"small_files_per_second", "small files", UNIT_RATE},
    [FIG_WRITE] = {"write_bytes_per_second", "writing", UNIT_BYTE_RATE},
    [FIG_CREATES] = {"creates_per_second", "new files", UNIT_RATE},
    [FIG_FREE] = {"free_bytes", "free", UNIT_BYTES},
    [FIG_SIZE] = {"total_bytes", "size", UNIT_BYTES},
    [FIG_CPUS] = {"cpus", "CPUs", UNIT_COUNT},
    [FIG_CPUS_PRESENT] = {"cpus_present", "CPUs present", UNIT_COUNT},
    [FIG_CPU_QUOTA] = {"cpu_quota", "CPU quota", UNIT_COUNT},
    [FIG_MEMORY] = {"memory_bytes", "memory limit", UNIT_BYTES},
    [FIG_ONE_CORE] = {"one_core_gflops", "one core", UNIT_GFLOPS},
    [FIG_ALL_CORES] = {"all_cores_gflops", "all cores", UNIT_GFLOPS},
    [FIG_SLOWEST_CORE] = {"slowest_core_gflops", "slowest core", UNIT_GFLOPS},
    [FIG_SLOWEST_CPU] = {"slowest_core", "slowest core's number", UNIT_COUNT},
    [FIG_CLOCK] = {"effective_ghz", "effective clock", UNIT_GHZ},
    [FIG_SLOWEST_CLOCK] = {"slowest_effective_ghz", "slowest clock", UNIT_GHZ},
    [FIG_RATED_CLOCK] = {"rated_ghz", "rated clock", UNIT_GHZ},
    [FIG_MEMORY_RATE] = {"memory_bytes_per_second", "memory", UNIT_BYTE_RATE},
    [FIG_STEAL] = {"steal_fraction", "steal", UNIT_SHARE},
    [FIG_THROTTLED] = {"throttled_fraction", "throttled", UNIT_SHARE},
    [FIG_OTHER_LOAD] = {"other_load_fraction", "others' load", UNIT_SHARE},
    [FIG_THERMAL_EVENTS] = {"thermal_events", "slowdowns for heat", UNIT_COUNT},
    [FIG_JOB] = {"command_seconds", "command", UNIT_SECONDS},
};

/* Rounds to three significant digits. */
static uint64_t rounded(double value)
{
    double step = pow(10, fmax(0, floor(log10(fmax(1, value))) - 2));
    return (uint64_t)(round(value / step) * step);
}

struct quantity format_figure(enum figure figure, double value)
{
    struct quantity out = {"-"};
    enum unit unit = figure_facts[figure].unit;
    if (isnan(value))
        return out;
    value = fmax(0, fmin(value, 1e18));
    if (unit == UNIT_MS || unit == UNIT_SECONDS)
        return unit == UNIT_MS ? format_latency(value / 1000) : format_seconds(value);
    if (unit == UNIT_BYTES || unit == UNIT_BYTE_RATE)
        snprintf(out.text, sizeof out.text, "%.24s%s", format_size((uint64_t)value).text,
                 unit == UNIT_BYTES ? "" : "/s");
    else if (unit == UNIT_RATE && value >= 10)
        snprintf(out.text, sizeof out.text, "%.28s/s", format_count(rounded(value)).text);
    else if (unit == UNIT_SHARE)
        snprintf(out.text, sizeof out.text, "%.0f%%", fmin(value, 1) * 100);
    else if (unit == UNIT_GHZ)
        snprintf(out.text, sizeof out.text, "%.*f GHz", value < 1 ? 2 : 1, value);
    else if (unit == UNIT_COUNT)
        snprintf(out.text, sizeof out.text, "%.6g", value);
    else
        snprintf(out.text, sizeof out.text, "%.*f%s", value < 10, value,
                 unit == UNIT_RATE ? "/s" : " GFLOPS");
    return out;
}

bool figure_is_time(enum figure figure)
{
    return figure_facts[figure].unit == UNIT_MS || figure_facts[figure].unit == UNIT_SECONDS;
}

void figures_clear(double figures[static FIG_COUNT])
{
    for (enum figure figure = 0; figure < FIG_COUNT; figure++)
        figures[figure] = NAN;
}

static const char *const statuses[] = {"ok", "hung", "failed"};

void path_result_start(struct path_result *result, const char *path)
{
    *result = (struct path_result){.chain.kind = STORAGE_UNKNOWN};
    snprintf(result->path, sizeof result->path, "%s", path);
    figures_clear(result->figures);
}

void path_result_note(struct path_result *result, const char *format, ...)
{
    if (result->note_count == RESULT_NOTES)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(result->notes[result->note_count++], RESULT_TEXT, format, arguments);
    va_end(arguments);
}

static void put_figures(json_t *object, const double *figures, enum figure first, enum figure end)
{
    for (enum figure figure = first; figure < end; figure++) {
        double value = figures[figure];
        enum unit unit = figure_facts[figure].unit;
        bool is_whole = unit == UNIT_BYTES || unit == UNIT_BYTE_RATE ||
                        (unit == UNIT_COUNT && figure != FIG_CPU_QUOTA);
        json_put(object, figure_facts[figure].key,
                 is_whole && value >= 0 ? json_count((uint64_t)value) : json_number(value));
    }
}

double figure_parse(const json_t *object, enum figure figure)
{
    const json_t *json = json_object_get(object, figure_facts[figure].key);
    double value = json_number_value(json);
    return json_is_number(json) && value >= 0 && value <= 1e18 ? value : (double)NAN;
}

json_t *path_result_json(const struct path_result *result)
{
    const struct chain *chain = &result->chain;
    enum storage_kind acts_like = measured_kind(result);
    json_t *object = json_object();
    json_t *layers = json_array();
    json_t *notes = json_array();
    for (size_t i = 0; i < chain->count; i++)
        json_array_append_new(layers, json_pack("{so so}", "type", json_text(chain->layers[i].type),
                                                "name", json_text_or_null(chain->layers[i].name)));
    for (size_t i = 0; i < result->note_count; i++)
        json_array_append_new(notes, json_text(result->notes[i]));
    json_put(object, "path", json_text(result->path));
    json_put(object, "status", json_string(statuses[result->status]));
    json_put(object, "error", json_text_or_null(result->problem));
    json_put(object, "kind", json_string(storage_kind_name(chain->kind)));
    json_put(object, "answers_like",
             json_text_or_null(acts_like == STORAGE_UNKNOWN ? "" : storage_kind_name(acts_like)));
    json_put(object, "warning", json_text_or_null(disagreement(result)));
    json_put(object, "mount", json_text_or_null(chain->mount));
    json_put(object, "type", json_text_or_null(chain->type));
    json_put(object, "server", json_text_or_null(chain->server));
    json_put(object, "chain", layers);
    json_put(object, "spins", json_boolean(chain->spins));
    json_put(object, "writable", json_boolean(result->writable));
    json_put(object, "empty", json_boolean(result->is_empty));
    put_figures(object, result->figures, 0, FIG_PATH_END);
    json_put(object, "seconds", json_number(result->seconds));
    json_put(object, "notes", notes);
    return object;
}

static void parse_chain(const json_t *json, struct chain *chain)
{
    char word[CHAIN_WORD];
    char name[CHAIN_NAME];
    json_get_text(json, "kind", word, sizeof word);
    for (enum storage_kind kind = 0; kind <= STORAGE_NETWORK; kind++)
        if (strcmp(word, storage_kind_name(kind)) == 0)
            chain->kind = kind;
    json_get_text(json, "mount", chain->mount, sizeof chain->mount);
    json_get_text(json, "type", chain->type, sizeof chain->type);
    json_get_text(json, "server", chain->server, sizeof chain->server);
    chain->spins = json_is_true(json_object_get(json, "spins"));
    const json_t *layers = json_object_get(json, "chain");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_get_text(json_array_get(layers, i), "type", word, sizeof word);
        json_get_text(json_array_get(layers, i), "name", name, sizeof name);
        chain_add(chain, word, name);
    }
}

void path_result_parse(const json_t *json, struct path_result *out)
{
    char status[CHAIN_WORD];
    path_result_start(out, "");
    json_get_text(json, "path", out->path, sizeof out->path);
    json_get_text(json, "status", status, sizeof status);
    while (out->status < PATH_FAILED && strcmp(status, statuses[out->status]) != 0)
        out->status++;
    json_get_text(json, "error", out->problem, sizeof out->problem);
    parse_chain(json, &out->chain);
    out->writable = json_is_true(json_object_get(json, "writable"));
    out->is_empty = json_is_true(json_object_get(json, "empty"));
    out->seconds = json_number_value(json_object_get(json, "seconds"));
    for (enum figure figure = 0; figure < FIG_PATH_END; figure++)
        out->figures[figure] = figure_parse(json, figure);
    const json_t *notes = json_object_get(json, "notes");
    for (size_t i = 0; json_is_string(json_array_get(notes, i)); i++)
        path_result_note(out, "%s", json_string_value(json_array_get(notes, i)));
}

json_t *node_result_json(const struct node_result *result)
{
    json_t *object = json_object();
    json_put(object, "host", json_text_or_null(result->host));
    json_put(object, "cpu_model", json_text_or_null(result->model));
    json_put(object, "kernel", json_text_or_null(result->kernel));
    put_figures(object, result->figures, FIG_PATH_END, FIG_NODE_END);
    return object;
}

void node_result_parse(const json_t *json, struct node_result *out)
{
    json_get_text(json, "host", out->host, sizeof out->host);
    json_get_text(json, "cpu_model", out->model, sizeof out->model);
    json_get_text(json, "kernel", out->kernel, sizeof out->kernel);
    figures_clear(out->figures);
    for (enum figure figure = FIG_PATH_END; figure < FIG_NODE_END; figure++)
        out->figures[figure] = figure_parse(json, figure);
}
