/* Asks Slurm whether and when a job would start. */
#include "cluster/slurm.h"

#include "sys/numbers.h"

#include <time.h>

/* Returns -1 if the text is no time. Each queued job with no time limit can put the start off by a
 * thousand years, and strptime takes only four digits for a year. */
static time_t read_time(const char *text)
{
    enum { LAST_YEAR = 200000 }; /* it fits in a usec_t */
    char *rest;
    struct tm time = {.tm_isdst = -1};
    uint64_t year = strtoull(text, &rest, 10);
    if (!strptime(rest, "-%m-%dT%H:%M:%S", &time))
        return -1;
    time.tm_year = (int)min_u64(year, LAST_YEAR) - 1900;
    return mktime(&time);
}

/* Reads "sbatch: Job 7 to start at 2024-05-01T12:00:00 using 2 processors on nodes n[2-3] in
 * partition main". Releases differ in the words between those parts, and only the time is needed.
 */
static bool read_estimate(char *line, struct estimate *out)
{
    static const char mark[] = " to start at ";
    const char *at = strstr(line, mark);
    time_t seconds = at ? read_time(at + strlen(mark)) : -1;
    if (seconds < 0)
        return false;
    const char *cpus = strstr(at, " using ");
    char *nodes = strstr(at, " on nodes ");
    out->start = (usec_t)seconds * SECOND;
    out->cpus = cpus ? strtoull(cpus + strlen(" using "), NULL, 10) : 0;
    if (nodes) {
        nodes += strlen(" on nodes ");
        if (hostlist_expand(strsep(&nodes, " "), &out->nodes, &(struct error){0}) < 0)
            string_list_clear(&out->nodes);
        hostlist_sort(&out->nodes);
    }
    return true;
}

int slurm_estimate(const struct args *sbatch, usec_t timeout, struct estimate *out,
                   struct error *error)
{
    AUTO(string_list_clear) struct string_list lines = {0};
    int code = coprocess_run_merged(sbatch, (const char *[]){"SLURM_TIME_FORMAT=", NULL}, timeout,
                                    &lines, error);
    if (code)
        return code == -EIO ? -ENODEV : code;
    for (size_t i = lines.count; i-- > 0;)
        if (read_estimate(lines.items[i], out))
            return 0;
    return error_set(error, -EPROTO, "the answer of sbatch --test-only is not understood");
}

/* The seconds of "M", "M:S", "H:M:S", "D-H", "D-H:M" or "D-H:M:S". 0 and words such as "infinite"
 * mean no limit. */
static uint64_t read_limit(const char *text)
{
    char *end;
    uint64_t days = strchr(text, '-') ? strtoull(text, NULL, 10) : 0;
    bool has_hours = strchr(text, '-') || strchr(text, ':') != strrchr(text, ':');
    uint64_t seconds = days * 24 * 60 * 60;
    text = strchr(text, '-') ? strchr(text, '-') + 1 : text;
    for (uint64_t unit = has_hours ? 60 * 60 : 60; unit; unit /= 60) {
        seconds += strtoull(text, &end, 10) * unit;
        text = end + (*end == ':');
    }
    return seconds ? seconds : UINT64_MAX;
}

char *slurm_open_partitions(const struct sbatch_options *given)
{
    const char *named = given->values[SBATCH_PARTITION];
    const char *limit =
        given->values[given->values[SBATCH_TIME_MIN] ? SBATCH_TIME_MIN : SBATCH_TIME];
    AUTO_ARGS struct args sinfo = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    if (!named || !strchr(named, ','))
        return NULL;
    args_add(&sinfo, "sinfo", "-h", "--format=%R|%a|%l", NULL);
    args_addf(&sinfo, "--partition=%s", named);
    if (coprocess_run(&sinfo, slurm_filters, SLURM_QUERY_TIMEOUT, &lines, &(struct error){0}) < 0)
        return NULL;
    char *list = NULL;
    for (size_t i = 0; i < lines.count; i++) {
        char *rest = lines.items[i];
        const char *name = strsep(&rest, "|");
        const char *state = strsep(&rest, "|");
        if (!rest || strcmp(state, "up") != 0 || (limit && read_limit(limit) > read_limit(rest)))
            continue;
        AUTO_FREE char *before = TAKE(list);
        if (asprintf(&list, "%s%s%s", before ? before : "", before ? "," : "", name) < 0)
            return NULL;
    }
    return list;
}
