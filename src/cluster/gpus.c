#include "cluster/gpus.h"

#include "cluster/coprocess.h"
#include "util/lines.h"
#include "util/text.h"

#include <ctype.h>
#include <math.h>

enum { MOST_GPUS = 64, UUID_SIZE = 64, QUERY_TIMEOUT = 10 * SECOND };

/* The columns that are asked for. Memory is in MiB, and a figure that a GPU lacks reads as 0. */
#define QUERY "--query-gpu=index,uuid,memory.used,memory.total,utilization.gpu"
enum { INDEX, UUID, USED, TOTAL, UTILIZATION, COLUMNS };

static bool is_busy(char *const column[static COLUMNS])
{
    const double desktop_mebibytes = 512, desktop_share = 0.1, desktop_percent = 30;
    double allowed = fmax(desktop_mebibytes, desktop_share * strtod(column[TOTAL], NULL));
    return strtod(column[USED], NULL) > allowed ||
           strtod(column[UTILIZATION], NULL) > desktop_percent;
}

/* An item is an index or the start of a UUID. As in CUDA, one that names no GPU ends the list. */
static uint64_t visible_set(const char *visible, uint64_t present, char uuids[][UUID_SIZE])
{
    uint64_t set = 0;
    AUTO_FREE char *items = strdup(visible);
    for (char *rest = items; rest;) {
        const char *item = trim(strsep(&rest, ","));
        char *end = NULL;
        unsigned long index = isdigit((unsigned char)*item) ? strtoul(item, &end, 10) : MOST_GPUS;
        for (unsigned i = 0; starts_with(item, "GPU-") && i < MOST_GPUS; i++)
            index = starts_with(uuids[i], item) ? i : index;
        if (index >= MOST_GPUS || (end && *end) || !(present >> index & 1))
            break;
        set |= UINT64_C(1) << index;
    }
    return set;
}

struct gpus gpus_parse(const struct string_list *lines, const char *visible)
{
    struct gpus gpus = {0};
    char uuids[MOST_GPUS][UUID_SIZE] = {""};
    for (size_t i = 0; i < lines->count; i++) {
        char line[256], *rest = line, *column[COLUMNS];
        size_t count = 0;
        snprintf(line, sizeof line, "%s", lines->items[i]);
        while (rest && count < COLUMNS)
            column[count++] = trim(strsep(&rest, ","));
        unsigned long index = strtoul(line, NULL, 10);
        if (count < COLUMNS || !isdigit((unsigned char)*column[INDEX]) || index >= MOST_GPUS)
            continue;
        snprintf(uuids[index], UUID_SIZE, "%s", column[UUID]);
        gpus.usable |= UINT64_C(1) << index;
        gpus.busy |= (uint64_t)is_busy(column) << index;
    }
    if (visible)
        gpus.usable = visible_set(visible, gpus.usable, uuids);
    return gpus;
}

int gpus_read(struct gpus *out, struct error *error)
{
    AUTO_ARGS struct args query = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    args_add(&query, "nvidia-smi", QUERY, "--format=csv,noheader,nounits", NULL);
    int code = coprocess_run_merged(&query, NULL, QUERY_TIMEOUT, &lines, error);
    for (size_t i = lines.count; code == -EIO && i > 0; i--) /* its first line has the reason */
        if (*trim(lines.items[i - 1]))
            (void)error_set(error, code, "nvidia-smi failed: %.300s", lines.items[i - 1]);
    *out = code ? (struct gpus){0} : gpus_parse(&lines, getenv("CUDA_VISIBLE_DEVICES"));
    return code == -ENOENT ? 0 : code;
}

uint64_t gpus_first(uint64_t set, uint64_t count)
{
    uint64_t rest = set;
    for (; rest && count; count--)
        rest &= rest - 1;
    return set ^ rest;
}

struct gpu_list gpus_list(uint64_t set)
{
    struct gpu_list list = {""};
    for (size_t length = 0; set; set &= set - 1)
        length += (size_t)snprintf(list.text + length, sizeof list.text - length, "%s%d",
                                   length ? "," : "", __builtin_ctzll(set));
    return list;
}
