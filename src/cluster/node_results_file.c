#include "cluster/node_results_file.h"

#include "cluster/outliers.h"
#include "node/kernel.h"
#include "util/json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define FORMAT "hither-nodes"

enum { NODE_RESULTS_VERSION = 1, NODE_RESULTS_MAX_SIZE = 128 * 1024 * 1024 };

static const char foreign[] = "it holds no results of 'hither nodes'";
static const char damaged[] = "the results are cut off or damaged";

static json_t *path_name_json(const struct node_results *node_results, int path)
{
    return path == NO_PATH ? json_null() : json_text(node_results_path_name(node_results, path));
}

static json_t *outlier_json(const struct node_results *node_results, const struct entry *entry,
                            const struct outlier *outlier)
{
    char text[PATH_MAX + RESULT_TEXT];
    bool failed = outlier->column == SIZE_MAX;
    json_t *object = json_object();
    outlier_describe(node_results, entry, outlier, text, sizeof text);
    json_put(object, "figure",
             json_text_or_null(
                 failed ? "" : figure_facts[node_results->columns[outlier->column].figure].key));
    json_put(object, "path", path_name_json(node_results, outlier->path));
    json_put(object, "value", failed ? json_null() : json_number(outlier->value));
    json_put(object, "usual", failed ? json_null() : json_number(outlier->usual));
    json_put(object, "against", json_string(outlier->against_earlier ? "earlier" : "peers"));
    json_put(object, "text", json_text(text));
    return object;
}

static json_t *entry_json(const struct node_results *node_results, const struct entry *entry)
{
    bool measured = entry->state == NODE_READY;
    json_t *object = json_object();
    json_t *paths = json_array();
    json_t *findings = json_array();
    for (size_t i = 0; measured && i < node_results->paths.count; i++)
        json_array_append_new(paths, path_result_json(&entry->paths[i]));
    for (size_t i = 0; measured && i < entry->outlier_count; i++)
        json_array_append_new(findings, outlier_json(node_results, entry, &entry->outliers[i]));
    json_put(object, "name", json_text(entry->name));
    json_put(object, "state", json_string(node_state_name(entry->state)));
    json_put(object, "reason", json_text_or_null(measured ? "" : entry->reason));
    json_put(object, "flagged", json_boolean(entry_is_outlier(entry)));
    json_put(object, "findings", findings);
    json_put(object, "repeats", json_count(entry->repeats));
    json_put(object, "node", measured ? node_result_json(&entry->node) : json_null());
    json_put(object, "paths", paths);
    json_put(object, figure_facts[FIG_JOB].key, json_number(entry->node.figures[FIG_JOB]));
    json_put(object, "exit_status",
             entry->job_status < 0 ? json_null() : json_integer(entry->job_status));
    json_put(object, "cause", json_text_or_null(entry->cause));
    json_put(object, "explanation", json_text_or_null(entry->explanation));
    return object;
}

static json_t *medians_json(const struct node_results *node_results)
{
    json_t *array = json_array();
    for (const struct column *at = node_results->columns;
         at < node_results->columns + node_results->column_count; at++)
        json_array_append_new(array,
                              json_pack("{ss so so so sb}", "figure", figure_facts[at->figure].key,
                                        "path", path_name_json(node_results, at->path), "value",
                                        json_number(at->median), "earlier",
                                        json_number(at->earlier), "worsened", at->has_worsened));
    return array;
}

static json_t *scaling_json(const struct node_results *node_results)
{
    json_t *array = json_array();
    for (int path = 0; path < (int)node_results->paths.count; path++)
        for (const struct round *at = node_results->rounds;
             at < node_results->rounds + node_results->round_count; at++)
            json_array_append_new(
                array, json_pack("{so so so so}", "path", path_name_json(node_results, path),
                                 "nodes", json_count(at->nodes), "bytes_per_second",
                                 json_number(round(at->stream[path])), "random_reads_per_second",
                                 json_number(round(at->random[path]))));
    return array;
}

json_t *node_results_json(const struct node_results *node_results)
{
    json_t *root = json_pack("{ss si}", "format", FORMAT, "version", NODE_RESULTS_VERSION);
    json_t *paths = json_array();
    json_t *nodes = json_array();
    char *odd = node_results_outliers(node_results);
    for (size_t i = 0; i < node_results->paths.count; i++)
        json_array_append_new(paths,
                              json_bytes(node_results_path_name(node_results, (int)i),
                                         strlen(node_results_path_name(node_results, (int)i))));
    for (size_t i = 0; i < node_results->count; i++)
        json_array_append_new(nodes, entry_json(node_results, &node_results->entries[i]));
    json_put(root, "time", json_count((uint64_t)node_results->time));
    json_put(root, "paths", paths);
    json_put(root, "command",
             node_results->command
                 ? json_bytes(node_results->command, strlen(node_results->command))
                 : json_null());
    json_put(root, "exclude", json_text_or_null(odd));
    json_put(root, "medians", medians_json(node_results));
    json_put(root, "scaling", scaling_json(node_results));
    json_put(root, "nodes", nodes);
    free(odd);
    return root;
}

static void parse_entry(const json_t *json, size_t paths, struct entry *entry)
{
    char state[FLEET_WORD];
    json_get_text(json, "name", entry->name, sizeof entry->name);
    json_get_text(json, "state", state, sizeof state);
    json_get_text(json, "reason", entry->reason, sizeof entry->reason);
    while (entry->state < NODE_UNREACHABLE && strcmp(state, node_state_name(entry->state)) != 0)
        entry->state++;
    node_result_parse(json_object_get(json, "node"), &entry->node);
    entry->node.figures[FIG_JOB] = figure_parse(json, FIG_JOB);
    for (size_t i = 0; i < paths; i++)
        path_result_parse(json_array_get(json_object_get(json, "paths"), i), &entry->paths[i]);
}

static int by_name(const void *a, const void *b)
{
    return hostlist_order(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

static const char *parse_body(const json_t *root, struct node_results *out)
{
    const json_t *paths = json_object_get(root, "paths");
    const json_t *nodes = json_object_get(root, "nodes");
    if (!json_is_array(paths) || json_array_size(paths) > NODE_RESULTS_PATHS ||
        !json_is_array(nodes) || json_array_size(nodes) > HOSTLIST_MOST)
        return damaged;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        char *path = json_bytes_value(json_array_get(paths, i));
        if (path && *path != '/') /* "scratch" */
            *path = '\0';
        if (!string_list_take(&out->paths, path))
            return damaged;
    }
    out->time = fmax(1, fmin(1e11, json_number_value(json_object_get(root, "time"))));
    out->command = json_bytes_value(json_object_get(root, "command"));
    if (!node_results_allocate(out, json_array_size(nodes)))
        return strerror(ENOMEM);
    for (size_t i = 0; i < out->count; i++)
        parse_entry(json_array_get(nodes, i), out->paths.count, &out->entries[i]);
    qsort(out->entries, out->count, sizeof *out->entries, by_name);
    return NULL;
}

const char *node_results_parse(const json_t *root, struct node_results *out)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    *out = (struct node_results){0};
    if (!format || strcmp(format, FORMAT) != 0)
        return foreign;
    if (version > NODE_RESULTS_VERSION)
        return "the results have a newer format, so they need a newer hither";
    const char *problem = version < 1 ? damaged : parse_body(root, out);
    if (problem)
        node_results_free(out);
    return problem;
}

bool node_results_is_at(const char *path)
{
    char start[64];
    (void)kernel_read(start, sizeof start, "%s", path);
    return strstr(start, "\"" FORMAT "\"");
}

const char *node_results_load(const char *path, struct node_results *out)
{
    struct stat st;
    if (stat(path, &st) < 0)
        return strerror(errno);
    if (!S_ISREG(st.st_mode))
        return foreign;
    if (st.st_size > NODE_RESULTS_MAX_SIZE)
        return "it is too large to hold results of 'hither nodes'";
    FILE *file = fopen(path, "re");
    if (!file)
        return strerror(errno);
    json_t *root = json_loadf(file, 0, NULL);
    (void)fclose(file);
    const char *problem = root                       ? node_results_parse(root, out)
                          : node_results_is_at(path) ? damaged
                                                     : foreign;
    json_decref(root);
    return problem;
}
