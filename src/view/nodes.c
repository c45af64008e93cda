#include "view/nodes.h"

#include "cluster/outliers.h"
#include "sys/numbers.h"
#include "util/units.h"
#include "view/terminal.h"

#include <math.h>
#include <stdarg.h>

enum { MOST_ROWS = 24, MOST_DESCRIBED = 12, LONGEST_NAME = 28, TEXT = 4096 };
enum { REMARK = 2048, MOST_REASONS = 12, LONGEST_LIST = 300, MOST_SAID = 3 };

/* Of the CPUs: other work or steal time beyond this is mentioned. */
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

/* The first path that is slow from all nodes, or NO_PATH. */
static int slow_for_all(const struct node_results *results)
{
    for (const struct column *at = results->columns; at < results->columns + results->column_count;
         at++)
        if (at->path != NO_PATH && !at->is_private && (at->expected > 0 || at->has_worsened))
            return at->path;
    return NO_PATH;
}

void node_results_verdict(const struct node_results *results, char *out, size_t size)
{
    size_t measured = 0;
    size_t outliers = 0;
    size_t compared = 0;
    for (const struct entry *at = results->entries; at < results->entries + results->count; at++) {
        measured += at->state == NODE_READY;
        outliers += entry_is_outlier(at);
        compared += isnan(at->slowness[0]) ? 0 : 1;
    }
    *out = '\0';
    if (!measured)
        append(out, size, "No node could be measured");
    else if (outliers == measured && measured > 1)
        append(out, size, "All %s nodes have a fault", format_count(measured).text);
    else if (outliers)
        append(out, size, "%s of %s nodes %s odd", format_count(outliers).text,
               format_count(measured).text, outliers == 1 ? "is" : "are");
    else if (measured == 1)
        append(out, size, "One node was measured, with none to compare it with");
    else
        append(out, size, "None of %s nodes is odd", format_count(measured).text);
    if (!outliers && slow_for_all(results) != NO_PATH)
        append(out, size, ", but %s is slow from %s",
               node_results_path_name(results, slow_for_all(results)),
               measured > 1 ? "all of them" : "it");
    if (measured > 1 && compared < measured)
        append(out, size, "; %s with a CPU of its own kind",
               format_count(measured - compared).text);
    if (measured && measured < results->count)
        append(out, size, "; %s more could not be measured",
               format_count(results->count - measured).text);
    append(out, size, ".");
}

/* A number that the figures of one fault share: those of a path, the CPUs, the memory or the
 * command.
 */
static int fault_of(const struct node_results *results, const struct outlier *outlier)
{
    if (outlier->path != NO_PATH)
        return FIG_COUNT + outlier->path;
    enum figure figure =
        outlier->column == SIZE_MAX ? FIG_JOB : results->columns[outlier->column].figure;
    return figure == FIG_JOB || figure == FIG_MEMORY_RATE ? (int)figure : FIG_CLOCK;
}

/* Gives the worst figures of the fault that the outlier at `first` is the worst of. */
static void describe_fault(const struct node_results *results, const struct entry *entry,
                           size_t first, char *out, size_t size)
{
    int path = entry->outliers[first].path;
    for (size_t i = first, said = 0; i < entry->outlier_count && said < MOST_SAID; i++) {
        char text[REMARK];
        if (fault_of(results, &entry->outliers[i]) != fault_of(results, &entry->outliers[first]))
            continue;
        outlier_describe(results, entry, &entry->outliers[i], text, sizeof text);
        size_t skip = said++ && path != NO_PATH
                          ? strlen(node_results_path_name(results, path)) + strlen(": ")
                          : 0;
        append(out, size, "%s%s", *out ? "; " : "", skip < strlen(text) ? text + skip : text);
    }
}

void node_results_describe(const struct node_results *results, const struct entry *entry, char *out,
                           size_t size)
{
    const double *figures = entry->node.figures;
    bool is_said[FIG_COUNT + NODE_RESULTS_PATHS] = {0};
    *out = '\0';
    for (size_t i = 0; i < entry->outlier_count; i++) {
        bool *said = &is_said[fault_of(results, &entry->outliers[i])];
        if (!*said)
            describe_fault(results, entry, i, out, size);
        *said = true;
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
static void remark_on_absent(const struct node_results *results, struct string_list *out)
{
    AUTO_FREE bool *is_listed = calloc(results->count + 1, sizeof *is_listed);
    for (size_t i = 0, groups = 0; is_listed && i < results->count; i++) {
        const struct entry *first = &results->entries[i];
        if (is_listed[i] || first->state == NODE_READY)
            continue;
        bool by_reason = groups++ < MOST_REASONS;
        AUTO(string_list_clear) struct string_list names = {0};
        for (size_t j = i; j < results->count; j++)
            if (!is_listed[j] && (is_listed[j] = are_alike(first, &results->entries[j], by_reason)))
                (void)string_list_add(&names, results->entries[j].name);
        AUTO_FREE char *list = hostlist_compress(&names);
        struct quantity count = format_count(names.count);
        bool is_long = list && strlen(list) > LONGEST_LIST;
        const char *who = is_long ? count.text : list ? list : first->name;
        (void)string_list_addf(out, "%s%s: %s (%s).", who, is_long ? " nodes" : "",
                               node_state_name(first->state),
                               by_reason ? first->reason : "--json has the reasons");
    }
}

static void remark_on_failure(const struct node_results *results, int path, struct string_list *out)
{
    const struct entry *last = NULL;
    for (const struct entry *at = results->entries; at < results->entries + results->count; at++) {
        if (at->state != NODE_READY)
            continue;
        if (!entry_has_failed(at, path))
            return;
        last = at;
    }
    if (last && path == NO_PATH)
        (void)string_list_addf(out, "The command failed on every node, with status %d. %s",
                               last->job_status, last->explanation);
    else if (last)
        (void)string_list_addf(out, "%s failed on every node: %s.",
                               node_results_path_name(results, path), last->paths[path].problem);
}

static void remark_on_earlier(const struct node_results *results, struct string_list *out)
{
    char day[32];
    char remark[REMARK] = "";
    struct tm local = {0};
    bool compared = false;
    (void)localtime_r(&(time_t){(time_t)(results->earlier_time / SECOND)}, &local);
    strftime(day, sizeof day, "%Y-%m-%d %H:%M", &local);
    for (const struct column *at = results->columns; at < results->columns + results->column_count;
         at++) {
        compared |= !isnan(at->earlier);
        if (at->has_worsened)
            append(remark, REMARK, "%s %s%s%s %s, was %s", *remark ? ";" : "",
                   at->path == NO_PATH ? "" : node_results_path_name(results, at->path),
                   at->path == NO_PATH ? "" : " ", column_label(at),
                   format_figure(at->figure, at->median).text,
                   format_figure(at->figure, at->earlier).text);
    }
    if (*remark)
        (void)string_list_addf(out, "Worse on the whole than on %s:%s.", day, remark);
    else
        (void)string_list_addf(out,
                               compared ? "On the whole, nothing is worse than on %s."
                                        : "The results of %s have none of these nodes.",
                               day);
}

void node_results_remarks(const struct node_results *results, struct string_list *out)
{
    remark_on_absent(results, out);
    for (int path = NO_PATH; path < (int)results->paths.count; path++)
        remark_on_failure(results, path, out);
    for (const struct column *at = results->columns; at < results->columns + results->column_count;
         at++)
        if (at->expected > 0)
            (void)string_list_addf(out,
                                   "%s: a %s takes %s from every node. A healthy server nearby "
                                   "takes under %s, so this "
                                   "one is overloaded or far away.",
                                   node_results_path_name(results, at->path), column_label(at),
                                   format_figure(at->figure, at->median).text,
                                   format_figure(at->figure, at->expected).text);
    if (results->earlier_time > 0)
        remark_on_earlier(results, out);
}

char *node_results_exclusion(const struct node_results *results)
{
    AUTO_FREE char *list = outliers_hostlist(results);
    char *option;
    if (!list || !*list)
        return NULL;
    /* A shell would take the brackets of a range for a pattern. */
    const char *quote = strchr(list, '[') ? "'" : "";
    return asprintf(&option, "--exclude=%s%s%s", quote, list, quote) < 0 ? NULL : option;
}

struct table {
    struct terminal terminal;
    const struct node_results *results;
    size_t names; /* the width of the first column */
};

/* The heading of a column that the table has room for, or NULL. */
static const char *heading_of(const struct column *column)
{
    static const char *const headings[FIG_COUNT] = {
        [FIG_ONE_CORE] = "alone",     [FIG_ALL_CORES] = "with all",  [FIG_CLOCK] = "GHz",
        [FIG_MEMORY_RATE] = "memory", [FIG_RANDOM_READ] = "4K read", [FIG_STREAM] = "stream",
        [FIG_JOB] = "command",
    };
    return headings[column->figure];
}

static size_t width_of(const struct column *column)
{
    return figure_facts[column->figure].unit == UNIT_BYTE_RATE ? 11
           : column->figure == FIG_ONE_CORE                    ? 7
           : column->figure == FIG_CLOCK                       ? 6
                                                               : 9;
}

/* The last place of each cell is for the mark of an outlier, so that colour is not needed. */
static void put_cell(struct table *table, const struct column *column, enum style style,
                     const char *text, bool marked)
{
    struct terminal *terminal = &table->terminal;
    size_t width = width_of(column) - 1;
    size_t used = terminal_columns(text);
    terminal_repeat(terminal, STYLE_PLAIN, " ", used < width ? width - used : 1);
    terminal_put(terminal, style, text);
    if (marked || column < table->results->columns + table->results->column_count - 1)
        terminal_put(terminal, style, marked ? "!" : " ");
}

static struct quantity cell_text(const struct column *column, double value)
{
    struct quantity text = format_figure(column->figure, value);
    enum unit unit = figure_facts[column->figure].unit;
    if (unit == UNIT_GFLOPS || unit == UNIT_GHZ)
        text.text[strcspn(text.text, " ")] = '\0';
    return text;
}

static void print_headings(struct table *table)
{
    const struct node_results *results = table->results;
    struct terminal *terminal = &table->terminal;
    size_t at = table->names;
    for (size_t i = 0; i < results->column_count; i++) {
        const struct column *column = &results->columns[i];
        const char *over = column->figure == FIG_ONE_CORE ? "GFLOPS a core"
                           : column->figure == FIG_RANDOM_READ
                               ? node_results_path_name(results, column->path)
                               : NULL;
        if (over) {
            terminal_pad(terminal, at + 1);
            size_t cut = strlen(over) > 18 ? strlen(over) - 15 : 0;
            while ((over[cut] & 0xc0) == 0x80)
                cut++;
            terminal_put(terminal, STYLE_FAINT, cut ? "..." : "");
            terminal_put(terminal, STYLE_FAINT, over + cut);
        }
        at += heading_of(column) ? width_of(column) : 0;
    }
    terminal_end_line(terminal);
    terminal_put(terminal, STYLE_FAINT, "node");
    terminal_pad(terminal, table->names);
    for (size_t i = 0; i < results->column_count; i++)
        if (heading_of(&results->columns[i]))
            put_cell(table, &results->columns[i], STYLE_FAINT, heading_of(&results->columns[i]),
                     false);
    terminal_end_line(terminal);
}

/* Prints the row of the medians if `entry` is NULL. */
static void print_row(struct table *table, const struct entry *entry)
{
    const struct node_results *results = table->results;
    if (entry)
        terminal_put(&table->terminal, entry_is_outlier(entry) ? STYLE_RED : STYLE_PLAIN,
                     entry->name);
    else
        terminal_put(&table->terminal, STYLE_BOLD, "median");
    terminal_pad(&table->terminal, table->names);
    for (size_t i = 0; i < results->column_count; i++) {
        const struct column *column = &results->columns[i];
        bool is_outlier = entry && entry_is_outlier_in(entry, i);
        bool hung =
            entry && column->path != NO_PATH && entry->paths[column->path].status == PATH_HUNG;
        double value = entry ? node_results_value(entry, column) : column->median;
        enum style style = is_outlier || hung ? STYLE_RED : entry ? STYLE_PLAIN : STYLE_BOLD;
        if (heading_of(column))
            put_cell(table, column, style, hung ? "hung" : cell_text(column, value).text,
                     is_outlier);
    }
    terminal_end_line(&table->terminal);
}

static int by_severity(const void *left, const void *right)
{
    const struct entry *a = *(const struct entry *const *)left;
    const struct entry *b = *(const struct entry *const *)right;
    double first = a->outlier_count ? outlier_severity(a->outliers) : 0;
    double second = b->outlier_count ? outlier_severity(b->outliers) : 0;
    int order = (first < second) - (first > second);
    return order ? order : (a > b) - (a < b);
}

static void print_table(struct table *table, const struct entry *const *rows, size_t count,
                        size_t outliers)
{
    size_t shown = count <= MOST_ROWS ? count : min_u64(outliers, MOST_DESCRIBED);
    for (size_t i = 0; i < shown; i++)
        table->names = max_u64(table->names, min_u64(LONGEST_NAME, strlen(rows[i]->name)));
    terminal_end_line(&table->terminal);
    print_headings(table);
    for (size_t i = 0; i < shown; i++)
        print_row(table, rows[i]);
    if (count > 1)
        print_row(table, NULL);
    if (shown < count)
        terminal_wrap(&table->terminal, STYLE_FAINT, 0,
                      "%s odd and %s other nodes are not shown; --html and --json have all.",
                      format_count(outliers - shown).text, format_count(count - outliers).text);
    for (size_t i = 0; i < outliers && i < MOST_DESCRIBED; i++) {
        char text[TEXT];
        if (i == 0)
            terminal_end_line(&table->terminal);
        node_results_describe(table->results, rows[i], text, sizeof text);
        terminal_put(&table->terminal, STYLE_RED, rows[i]->name);
        terminal_wrap(&table->terminal, STYLE_PLAIN, 2, ": %s", text);
    }
}

static void print_scaling(struct terminal *terminal, const struct node_results *results, int path)
{
    const struct round *first = results->rounds;
    terminal_end_line(terminal);
    terminal_wrap(terminal, STYLE_BOLD, 0,
                  "%s, read by several nodes at once:", node_results_path_name(results, path));
    terminal_print_line(terminal, STYLE_FAINT, 0,
                        "   nodes   streams in all     4 KiB reads in all");
    for (const struct round *at = first; at < first + results->round_count; at++) {
        char line[256];
        snprintf(line, sizeof line, "%8zu %10s %4.1fx %16s %4.1fx", at->nodes,
                 format_figure(FIG_STREAM_PEAK, at->stream[path]).text,
                 first->stream[path] > 0 ? at->stream[path] / first->stream[path] : 0,
                 format_figure(FIG_RANDOM_PEAK, at->random[path]).text,
                 first->random[path] > 0 ? at->random[path] / first->random[path] : 0);
        terminal_print_line(terminal, STYLE_PLAIN, 0, line);
    }
}

void node_results_print(const struct node_results *results, FILE *out)
{
    char verdict[TEXT];
    struct table table = {terminal_of(out), results, strlen("median")};
    AUTO_FREE const struct entry **rows =
        (const struct entry **)calloc(results->count + 1, sizeof(struct entry *));
    size_t count = 0;
    size_t outliers = 0;
    for (size_t i = 0; rows && i < results->count; i++) {
        if (results->entries[i].state == NODE_READY)
            rows[count++] = &results->entries[i];
        outliers += entry_is_outlier(&results->entries[i]);
    }
    node_results_verdict(results, verdict, sizeof verdict);
    terminal_wrap(&table.terminal, STYLE_BOLD, 0, "%s", verdict);
    if (count) {
        qsort((void *)rows, count, sizeof(struct entry *), by_severity);
        print_table(&table, rows, count, outliers);
    }
    for (int path = 0; count && results->round_count && path < (int)results->paths.count; path++)
        print_scaling(&table.terminal, results, path);

    AUTO(string_list_clear) struct string_list remarks = {0};
    node_results_remarks(results, &remarks);
    if (remarks.count)
        terminal_end_line(&table.terminal);
    for (size_t i = 0; i < remarks.count; i++)
        terminal_wrap(&table.terminal, STYLE_PLAIN, 0, "%s", remarks.items[i]);
    AUTO_FREE char *exclusion = node_results_exclusion(results);
    if (exclusion) {
        terminal_end_line(&table.terminal);
        terminal_print_line(&table.terminal, STYLE_CYAN, 0, exclusion);
    }
}
