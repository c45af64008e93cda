#include "cluster/node_results.h"

#include <math.h>
#include <stdlib.h>

bool node_results_allocate(struct node_results *node_results, size_t count)
{
    node_results->entries = calloc(count + 1, sizeof *node_results->entries);
    for (; node_results->entries && node_results->count < count; node_results->count++) {
        struct entry *entry = &node_results->entries[node_results->count];
        entry->job_status = -1;
        figures_clear(entry->node.figures);
        if (!(entry->paths = calloc(node_results->paths.count + 1, sizeof *entry->paths)))
            return false;
        for (size_t i = 0; i < node_results->paths.count; i++)
            path_result_start(&entry->paths[i], node_results->paths.items[i]);
    }
    return node_results->entries;
}

void node_results_free(struct node_results *node_results)
{
    for (size_t i = 0; i < node_results->count; i++) {
        free(node_results->entries[i].paths);
        free(node_results->entries[i].record);
    }
    free(node_results->entries);
    free(node_results->command);
    string_list_clear(&node_results->paths);
    *node_results = (struct node_results){0};
}

/* Nodes lend different numbers of CPUs, so the speed of all is compared by the CPU. */
double node_results_value(const struct entry *entry, const struct column *column)
{
    const double *figures =
        column->path == NO_PATH ? entry->node.figures : entry->paths[column->path].figures;
    double value =
        figures[column->figure] / (column->figure == FIG_ALL_CORES ? figures[FIG_CPUS] : 1);
    return entry->state == NODE_READY && value > 1e-9 && isfinite(value) ? value : (double)NAN;
}

const char *node_results_path_name(const struct node_results *node_results, int path)
{
    return *node_results->paths.items[path] ? node_results->paths.items[path] : "scratch";
}

bool entry_is_outlier(const struct entry *entry)
{
    return entry->state == NODE_READY && entry->outlier_count;
}

bool entry_is_outlier_in(const struct entry *entry, size_t column)
{
    for (size_t i = 0; i < entry->outlier_count; i++)
        if (entry->outliers[i].column == column)
            return true;
    return false;
}

double outlier_severity(const struct outlier *outlier)
{
    return outlier->column == SIZE_MAX ? HUGE_VAL : fabs(log(outlier->value / outlier->usual));
}

char *node_results_outliers(const struct node_results *node_results)
{
    struct string_list names = {0};
    for (size_t i = 0; i < node_results->count; i++)
        if (entry_is_outlier(&node_results->entries[i]))
            (void)string_list_add(&names, node_results->entries[i].name);
    char *list = hostlist_compress(&names);
    string_list_clear(&names);
    return list;
}
