#include "cluster/census.h"

#include <math.h>
#include <stdlib.h>

bool census_allocate(struct census *census, size_t count)
{
    census->entries = calloc(count + 1, sizeof *census->entries);
    for (; census->entries && census->count < count; census->count++) {
        struct entry *entry = &census->entries[census->count];
        entry->job_status = -1;
        figures_clear(entry->node.figures);
        if (!(entry->paths = calloc(census->paths.count + 1, sizeof *entry->paths)))
            return false;
        for (size_t i = 0; i < census->paths.count; i++)
            path_result_start(&entry->paths[i], census->paths.items[i]);
    }
    return census->entries;
}

void census_free(struct census *census)
{
    for (size_t i = 0; i < census->count; i++) {
        free(census->entries[i].paths);
        free(census->entries[i].record);
    }
    free(census->entries);
    free(census->command);
    string_list_clear(&census->paths);
    *census = (struct census){0};
}

/* Nodes lend different numbers of CPUs, so the speed of all is compared by the CPU. */
double census_value(const struct entry *entry, const struct column *column)
{
    const double *figures =
        column->path == NO_PATH ? entry->node.figures : entry->paths[column->path].figures;
    double value =
        figures[column->figure] / (column->figure == FIG_ALL_CORES ? figures[FIG_CPUS] : 1);
    return entry->state == NODE_READY && value > 1e-9 && isfinite(value) ? value : (double)NAN;
}

const char *census_path_name(const struct census *census, int path)
{
    return *census->paths.items[path] ? census->paths.items[path] : "scratch";
}

bool entry_is_odd(const struct entry *entry)
{
    return entry->state == NODE_READY && entry->oddity_count;
}

bool entry_is_odd_in(const struct entry *entry, size_t column)
{
    for (size_t i = 0; i < entry->oddity_count; i++)
        if (entry->oddities[i].column == column)
            return true;
    return false;
}

double oddity_severity(const struct oddity *oddity)
{
    return oddity->column == SIZE_MAX ? HUGE_VAL : fabs(log(oddity->value / oddity->usual));
}

char *census_odd_nodes(const struct census *census)
{
    struct string_list names = {0};
    for (size_t i = 0; i < census->count; i++)
        if (entry_is_odd(&census->entries[i]))
            (void)string_list_add(&names, census->entries[i].name);
    char *list = hostlist_compress(&names);
    string_list_clear(&names);
    return list;
}
