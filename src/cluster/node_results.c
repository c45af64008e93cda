#include "cluster/node_results.h"

#include "cluster/outliers.h"
#include "node/kernel.h"
#include "util/json.h"

#include <math.h>
#include <sys/stat.h>

#define FORMAT "hither-nodes"

enum { NODE_RESULTS_VERSION = 1, NODE_RESULTS_MAX_SIZE = 128 * 1024 * 1024 };

static const char foreign[] = "it holds no results of 'hither nodes'";
static const char damaged[] = "the results are cut off or damaged";

int node_results_allocate(struct node_results *results, size_t count)
{
    results->entries = calloc(count + 1, sizeof *results->entries);
    for (; results->entries && results->count < count; results->count++) {
        struct entry *entry = &results->entries[results->count];
        entry->job_status = -1;
        figures_clear(entry->node.figures);
        if (!(entry->paths = calloc(results->paths.count + 1, sizeof *entry->paths)))
            return -ENOMEM;
        for (size_t i = 0; i < results->paths.count; i++)
            path_result_start(&entry->paths[i], results->paths.items[i]);
    }
    return results->entries ? 0 : -ENOMEM;
}

void node_results_free(struct node_results *results)
{
    for (size_t i = 0; i < results->count; i++) {
        free(results->entries[i].paths);
        free(results->entries[i].record);
    }
    free(results->entries);
    free(results->command);
    string_list_clear(&results->paths);
    *results = (struct node_results){0};
}

/* Nodes give us different numbers of CPUs, so the speed of all cores is compared per CPU. */
double node_results_value(const struct entry *entry, const struct column *column)
{
    const double *figures =
        column->path == NO_PATH ? entry->node.figures : entry->paths[column->path].figures;
    double value =
        figures[column->figure] / (column->figure == FIG_ALL_CORES ? figures[FIG_CPUS] : 1);
    return entry->state == NODE_READY && value > 1e-9 && isfinite(value) ? value : (double)NAN;
}

const char *node_results_path_name(const struct node_results *results, int path)
{
    return *results->paths.items[path] ? results->paths.items[path] : "scratch";
}

bool entry_has_failed(const struct entry *entry, int path)
{
    return path == NO_PATH ? entry->job_status > 0 : entry->paths[path].status != PATH_OK;
}

bool node_results_any_works(const struct node_results *results, int path)
{
    for (size_t i = 0; i < results->count; i++)
        if (results->entries[i].state == NODE_READY &&
            !entry_has_failed(&results->entries[i], path))
            return true;
    return false;
}

static json_t *path_name_json(const struct node_results *results, int path)
{
    return path == NO_PATH ? json_null() : json_text(node_results_path_name(results, path));
}

static json_t *outlier_json(const struct node_results *results, const struct entry *entry,
                            const struct outlier *outlier)
{
    static const char *const yardsticks[] = {
        [AGAINST_PEERS] = "peers", [AGAINST_EARLIER] = "earlier", [AGAINST_HARDWARE] = "hardware"};
    char text[PATH_MAX + RESULT_TEXT];
    bool failed = outlier->column == SIZE_MAX;
    json_t *object = json_object();
    outlier_describe(results, entry, outlier, text, sizeof text);
    json_put(object, "figure",
             json_text_or_null(
                 failed ? "" : figure_facts[results->columns[outlier->column].figure].key));
    json_put(object, "path", path_name_json(results, outlier->path));
    json_put(object, "value", failed ? json_null() : json_number(outlier->value));
    json_put(object, "usual", failed ? json_null() : json_number(outlier->usual));
    json_put(object, "against", json_string(yardsticks[outlier->against]));
    json_put(object, "text", json_text(text));
    return object;
}

static json_t *entry_json(const struct node_results *results, const struct entry *entry)
{
    bool measured = entry->state == NODE_READY;
    json_t *object = json_object();
    json_t *paths = json_array();
    json_t *findings = json_array();
    for (size_t i = 0; measured && i < results->paths.count; i++)
        json_array_append_new(paths, path_result_json(&entry->paths[i]));
    for (size_t i = 0; measured && i < entry->outlier_count; i++)
        json_array_append_new(findings, outlier_json(results, entry, &entry->outliers[i]));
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

static json_t *medians_json(const struct node_results *results)
{
    json_t *array = json_array();
    for (const struct column *at = results->columns; at < results->columns + results->column_count;
         at++)
        json_array_append_new(
            array,
            json_pack("{ss so so so sb so}", "figure", figure_facts[at->figure].key, "path",
                      path_name_json(results, at->path), "value", json_number(at->median),
                      "earlier", json_number(at->earlier), "worsened", at->has_worsened, "expected",
                      at->expected > 0 ? json_number(at->expected) : json_null()));
    return array;
}

static json_t *scaling_json(const struct node_results *results)
{
    json_t *array = json_array();
    for (int path = 0; path < (int)results->paths.count; path++)
        for (const struct round *at = results->rounds; at < results->rounds + results->round_count;
             at++)
            json_array_append_new(
                array, json_pack("{so so so so}", "path", path_name_json(results, path), "nodes",
                                 json_count(at->nodes), "bytes_per_second",
                                 json_number(round(at->stream[path])), "random_reads_per_second",
                                 json_number(round(at->random[path]))));
    return array;
}

json_t *node_results_json(const struct node_results *results)
{
    json_t *root = json_pack("{ss si}", "format", FORMAT, "version", NODE_RESULTS_VERSION);
    json_t *paths = json_array();
    json_t *nodes = json_array();
    AUTO_FREE char *outliers = outliers_hostlist(results);
    for (size_t i = 0; i < results->paths.count; i++) {
        const char *name = node_results_path_name(results, (int)i);
        json_array_append_new(paths, json_bytes(name, strlen(name)));
    }
    for (size_t i = 0; i < results->count; i++)
        json_array_append_new(nodes, entry_json(results, &results->entries[i]));
    json_put(root, "time", json_count(results->time / SECOND));
    json_put(root, "paths", paths);
    json_put(root, "command",
             results->command ? json_bytes(results->command, strlen(results->command))
                              : json_null());
    json_put(root, "exclude", json_text_or_null(outliers));
    json_put(root, "medians", medians_json(results));
    json_put(root, "scaling", scaling_json(results));
    json_put(root, "nodes", nodes);
    return root;
}

static void parse_entry(const json_t *json, size_t paths, struct entry *entry)
{
    char state[SHORT_NAME];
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

static int parse_body(const json_t *root, struct node_results *out)
{
    const json_t *paths = json_object_get(root, "paths");
    const json_t *nodes = json_object_get(root, "nodes");
    if (!json_is_array(paths) || json_array_size(paths) > NODE_RESULTS_PATHS ||
        !json_is_array(nodes) || json_array_size(nodes) > HOSTLIST_MOST)
        return -EBADMSG;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        char *path = json_bytes_value(json_array_get(paths, i));
        if (path && *path != '/') /* "scratch" */
            *path = '\0';
        if (!string_list_take(&out->paths, path))
            return -EBADMSG;
    }
    out->time =
        usec_from_seconds(fmax(1, fmin(1e11, json_number_value(json_object_get(root, "time")))));
    out->command = json_bytes_value(json_object_get(root, "command"));
    if (node_results_allocate(out, json_array_size(nodes)) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < out->count; i++)
        parse_entry(json_array_get(nodes, i), out->paths.count, &out->entries[i]);
    qsort(out->entries, out->count, sizeof *out->entries, by_name);
    return 0;
}

int node_results_parse(const json_t *root, struct node_results *out, struct error *error)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    *out = (struct node_results){0};
    if (!format || strcmp(format, FORMAT) != 0)
        return error_set(error, -EINVAL, foreign);
    if (version > NODE_RESULTS_VERSION)
        return error_set(error, -ENOTSUP,
                         "the results have a newer format, so they need a newer hither");
    int code = version < 1 ? -EBADMSG : parse_body(root, out);
    if (!code)
        return 0;
    node_results_free(out);
    return error_set(error, code, "%s", code == -EBADMSG ? damaged : strerror(-code));
}

bool node_results_is_at(const char *path)
{
    char start[64];
    (void)kernel_read(start, sizeof start, "%s", path);
    return strstr(start, "\"" FORMAT "\"");
}

int node_results_load(const char *path, struct node_results *out, struct error *error)
{
    struct stat st;
    if (stat(path, &st) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    if (!S_ISREG(st.st_mode))
        return error_set(error, -EINVAL, foreign);
    if (st.st_size > NODE_RESULTS_MAX_SIZE)
        return error_set(error, -EFBIG, "it is too large to hold results of 'hither nodes'");
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, -errno, "%s", strerror(errno));
    json_auto_t *root = json_loadf(file, 0, NULL);
    if (!root && node_results_is_at(path))
        return error_set(error, -EBADMSG, damaged);
    return node_results_parse(root, out, error);
}
