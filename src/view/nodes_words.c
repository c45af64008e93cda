#include "view/nodes.h"

#include "cluster/outliers.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { REMARK = 2048, MOST_REASONS = 12, LONGEST_LIST = 300, MOST_SAID = 3 };

static const double noticeable_share = 0.2;

static __attribute__((format(printf, 3, 4))) void append(char *out, size_t size, const char *format,
                                                         ...)
{
    size_t length = strlen(out);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(out + length, size - length, format, arguments);
    va_end(arguments);
}

void node_results_verdict(const struct node_results *node_results, char *out, size_t size)
{
    size_t measured = 0;
    size_t odd = 0;
    size_t compared = 0;
    for (const struct entry *at = node_results->entries;
         at < node_results->entries + node_results->count; at++) {
        measured += at->state == NODE_READY;
        odd += entry_is_outlier(at);
        compared += isnan(at->slowness[0]) ? 0 : 1;
    }
    *out = '\0';
    if (!measured)
        append(out, size, "No node could be measured");
    else if (odd)
        append(out, size, "%s of %s nodes %s odd", format_count(odd).text,
               format_count(measured).text, odd == 1 ? "is" : "are");
    else if (measured == 1)
        append(out, size, "One node was measured, so there is none to compare it with");
    else
        append(out, size, "None of %s nodes is odd", format_count(measured).text);
    if (measured > 1 && compared < measured)
        append(out, size, "; %s with a CPU of its own kind",
               format_count(measured - compared).text);
    if (measured && measured < node_results->count)
        append(out, size, "; %s more could not be measured",
               format_count(node_results->count - measured).text);
    append(out, size, ".");
}

void node_results_complaint(const struct node_results *node_results, const struct entry *entry,
                            char *out, size_t size)
{
    const double *figures = entry->node.figures;
    *out = '\0';
    for (size_t i = 0; i < entry->outlier_count && i < MOST_SAID; i++) {
        char text[REMARK];
        outlier_describe(node_results, entry, &entry->outliers[i], text, sizeof text);
        int path = entry->outliers[i].path;
        bool is_named = i && path != NO_PATH && path == entry->outliers[i - 1].path;
        size_t skip =
            is_named ? strlen(node_results_path_name(node_results, path)) + strlen(": ") : 0;
        append(out, size, "%s%s", i ? "; " : "", skip < strlen(text) ? text + skip : text);
    }
    append(out, size, ".");
    if (figures[FIG_CPU_QUOTA] < figures[FIG_CPUS])
        append(out, size, " A cgroup limits it to %.3g CPUs.", figures[FIG_CPU_QUOTA]);
    if (figures[FIG_OTHER_LOAD] > noticeable_share)
        append(out, size, " Others use %s of its CPUs.",
               format_figure(FIG_OTHER_LOAD, figures[FIG_OTHER_LOAD]).text);
    if (figures[FIG_STEAL] > noticeable_share)
        append(out, size, " Steal is %s.", format_figure(FIG_STEAL, figures[FIG_STEAL]).text);
    if (*entry->explanation)
        append(out, size, " The command%s%s%s: %s", *entry->cause ? " (" : "", entry->cause,
               *entry->cause ? ")" : "", entry->explanation);
    if (!entry->repeats)
        append(out, size, " This could not be repeated.");
}

static bool are_alike(const struct entry *a, const struct entry *b, bool by_reason)
{
    return a->state == b->state && (!by_reason || strcmp(a->reason, b->reason) == 0);
}

/* Past a screenful of reasons, the rest are grouped by their state alone. */
static void remark_on_absent(const struct node_results *node_results, remark_printer *print,
                             void *context)
{
    bool *told = calloc(node_results->count + 1, sizeof *told);
    for (size_t i = 0, groups = 0; told && i < node_results->count; i++) {
        const struct entry *first = &node_results->entries[i];
        if (told[i] || first->state == NODE_READY)
            continue;
        bool by_reason = groups++ < MOST_REASONS;
        struct string_list names = {0};
        for (size_t j = i; j < node_results->count; j++)
            if (!told[j] && (told[j] = are_alike(first, &node_results->entries[j], by_reason)))
                (void)string_list_add(&names, node_results->entries[j].name);
        char *list = hostlist_compress(&names);
        char remark[REMARK] = "";
        if (list && strlen(list) > LONGEST_LIST)
            append(remark, REMARK, "%s nodes", format_count(names.count).text);
        else
            append(remark, REMARK, "%s", list ? list : first->name);
        append(remark, REMARK, ": %s (%s).", node_state_name(first->state),
               by_reason ? first->reason : "--json has the reasons");
        print(context, remark);
        free(list);
        string_list_clear(&names);
    }
    free(told);
}

static void remark_on_failure(const struct node_results *node_results, int path,
                              remark_printer *print, void *context)
{
    char remark[REMARK] = "";
    const struct entry *last = NULL;
    for (const struct entry *at = node_results->entries;
         at < node_results->entries + node_results->count; at++) {
        if (at->state != NODE_READY)
            continue;
        if (path == NO_PATH ? at->job_status <= 0 : at->paths[path].status == PATH_OK)
            return;
        last = at;
    }
    if (last && path == NO_PATH)
        append(remark, REMARK, "The command failed on every node, with status %d. %s",
               last->job_status, last->explanation);
    else if (last)
        append(remark, REMARK, "%s failed on every node: %s.",
               node_results_path_name(node_results, path), last->paths[path].problem);
    if (last)
        print(context, remark);
}

static void remark_on_earlier(const struct node_results *node_results, remark_printer *print,
                              void *context)
{
    char day[32];
    char remark[REMARK] = "";
    struct tm local = {0};
    bool compared = false;
    (void)localtime_r(&(time_t){(time_t)node_results->earlier_time}, &local);
    strftime(day, sizeof day, "%Y-%m-%d %H:%M", &local);
    for (const struct column *at = node_results->columns;
         at < node_results->columns + node_results->column_count; at++) {
        compared |= !isnan(at->earlier);
        if (at->has_worsened)
            append(remark, REMARK, "%s %s%s%s %s, was %s", *remark ? ";" : "",
                   at->path == NO_PATH ? "" : node_results_path_name(node_results, at->path),
                   at->path == NO_PATH ? "" : " ", column_label(at),
                   format_figure(at->figure, at->median).text,
                   format_figure(at->figure, at->earlier).text);
    }
    char sentence[REMARK + 128] = "";
    if (*remark)
        append(sentence, sizeof sentence, "Worse on the whole than on %s:%s.", day, remark);
    else
        append(sentence, sizeof sentence,
               compared ? "On the whole, nothing is worse than on %s."
                        : "The results of %s have none of these nodes.",
               day);
    print(context, sentence);
}

void node_results_remarks(const struct node_results *node_results, remark_printer *print,
                          void *context)
{
    remark_on_absent(node_results, print, context);
    for (int path = NO_PATH; path < (int)node_results->paths.count; path++)
        remark_on_failure(node_results, path, print, context);
    if (node_results->earlier_time > 0)
        remark_on_earlier(node_results, print, context);
}
