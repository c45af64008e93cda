#include "view/nodes.h"

#include "util/units.h"
#include "view/terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 24, MOST_COMPLAINTS = 12, LONGEST_NAME = 28, TEXT = 4096 };

struct table {
    struct terminal terminal;
    const struct node_results *node_results;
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

/* The last place of each cell is for a mark, so that colour is not needed. */
static void put_cell(struct table *table, const struct column *column, enum style style,
                     const char *text, bool marked)
{
    struct terminal *terminal = &table->terminal;
    size_t width = width_of(column) - 1;
    size_t used = terminal_columns(text);
    terminal_repeat(terminal, STYLE_PLAIN, " ", used < width ? width - used : 1);
    terminal_put(terminal, style, text);
    if (marked || column < table->node_results->columns + table->node_results->column_count - 1)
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
    const struct node_results *node_results = table->node_results;
    struct terminal *terminal = &table->terminal;
    size_t at = table->names;
    for (size_t i = 0; i < node_results->column_count; i++) {
        const struct column *column = &node_results->columns[i];
        const char *over = column->figure == FIG_ONE_CORE ? "GFLOPS a core"
                           : column->figure == FIG_RANDOM_READ
                               ? node_results_path_name(node_results, column->path)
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
    for (size_t i = 0; i < node_results->column_count; i++)
        if (heading_of(&node_results->columns[i]))
            put_cell(table, &node_results->columns[i], STYLE_FAINT,
                     heading_of(&node_results->columns[i]), false);
    terminal_end_line(terminal);
}

/* The row of the medians if `entry` is NULL. */
static void print_row(struct table *table, const struct entry *entry)
{
    const struct node_results *node_results = table->node_results;
    terminal_put(&table->terminal,
                 !entry                    ? STYLE_BOLD
                 : entry_is_outlier(entry) ? STYLE_RED
                                           : STYLE_PLAIN,
                 entry ? entry->name : "median");
    terminal_pad(&table->terminal, table->names);
    for (size_t i = 0; i < node_results->column_count; i++) {
        const struct column *column = &node_results->columns[i];
        bool odd = entry && entry_is_outlier_in(entry, i);
        bool hung =
            entry && column->path != NO_PATH && entry->paths[column->path].status == PATH_HUNG;
        if (heading_of(column))
            put_cell(
                table, column,
                odd || hung ? STYLE_RED
                : entry     ? STYLE_PLAIN
                            : STYLE_BOLD,
                hung ? "hung"
                     : cell_text(column, entry ? node_results_value(entry, column) : column->median)
                           .text,
                odd);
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
                        size_t odd)
{
    size_t shown = count <= MOST_ROWS ? count : odd < MOST_COMPLAINTS ? odd : MOST_COMPLAINTS;
    for (size_t i = 0; i < shown; i++)
        table->names =
            (size_t)fmax((double)table->names, fmin(LONGEST_NAME, (double)strlen(rows[i]->name)));
    terminal_end_line(&table->terminal);
    print_headings(table);
    for (size_t i = 0; i < shown; i++)
        print_row(table, rows[i]);
    if (count > 1)
        print_row(table, NULL);
    if (shown < count)
        terminal_wrap(&table->terminal, STYLE_FAINT, 0,
                      "%s odd and %s other nodes are not shown; --html and --json have all.",
                      format_count(odd - shown).text, format_count(count - odd).text);
    for (size_t i = 0; i < odd && i < MOST_COMPLAINTS; i++) {
        char text[TEXT];
        if (i == 0)
            terminal_end_line(&table->terminal);
        node_results_complaint(table->node_results, rows[i], text, sizeof text);
        terminal_put(&table->terminal, STYLE_RED, rows[i]->name);
        terminal_wrap(&table->terminal, STYLE_PLAIN, 2, ": %s", text);
    }
}

static void print_scaling(struct terminal *terminal, const struct node_results *node_results,
                          int path)
{
    const struct round *first = node_results->rounds;
    terminal_end_line(terminal);
    terminal_wrap(terminal, STYLE_BOLD, 0,
                  "%s, read by several nodes at once:", node_results_path_name(node_results, path));
    terminal_put(terminal, STYLE_FAINT, "   nodes   streams in all     4 KiB reads in all");
    terminal_end_line(terminal);
    for (const struct round *at = first; at < first + node_results->round_count; at++) {
        char line[256];
        snprintf(line, sizeof line, "%8zu %10s %4.1fx %16s %4.1fx", at->nodes,
                 format_figure(FIG_STREAM_PEAK, at->stream[path]).text,
                 first->stream[path] > 0 ? at->stream[path] / first->stream[path] : 0,
                 format_figure(FIG_RANDOM_PEAK, at->random[path]).text,
                 first->random[path] > 0 ? at->random[path] / first->random[path] : 0);
        terminal_put(terminal, STYLE_PLAIN, line);
        terminal_end_line(terminal);
    }
}

struct remarks {
    struct terminal *terminal;
    bool any;
};

static void print_remark(void *context, const char *remark)
{
    struct remarks *remarks = context;
    if (!remarks->any)
        terminal_end_line(remarks->terminal);
    remarks->any = true;
    terminal_wrap(remarks->terminal, STYLE_PLAIN, 0, "%s", remark);
}

/* A shell would take the brackets of a range for a pattern. */
static void print_exclusion(struct terminal *terminal, const struct node_results *node_results)
{
    char *list = node_results_outliers(node_results);
    const char *quote = list && strchr(list, '[') ? "'" : "";
    terminal_end_line(terminal);
    terminal_put(terminal, STYLE_CYAN, "--exclude=");
    terminal_put(terminal, STYLE_CYAN, quote);
    terminal_put(terminal, STYLE_CYAN, list ? list : "");
    terminal_put(terminal, STYLE_CYAN, quote);
    terminal_end_line(terminal);
    free(list);
}

void node_results_print(const struct node_results *node_results, FILE *out)
{
    char verdict[TEXT];
    struct table table = {terminal_of(out), node_results, strlen("median")};
    const struct entry **rows =
        (const struct entry **)calloc(node_results->count + 1, sizeof(struct entry *));
    size_t count = 0;
    size_t odd = 0;
    for (size_t i = 0; rows && i < node_results->count; i++) {
        if (node_results->entries[i].state == NODE_READY)
            rows[count++] = &node_results->entries[i];
        odd += entry_is_outlier(&node_results->entries[i]);
    }
    node_results_verdict(node_results, verdict, sizeof verdict);
    terminal_wrap(&table.terminal, STYLE_BOLD, 0, "%s", verdict);
    if (count) {
        qsort((void *)rows, count, sizeof(struct entry *), by_severity);
        print_table(&table, rows, count, odd);
    }
    for (int path = 0; count && node_results->round_count && path < (int)node_results->paths.count;
         path++)
        print_scaling(&table.terminal, node_results, path);
    node_results_remarks(node_results, print_remark, &(struct remarks){&table.terminal, false});
    if (odd)
        print_exclusion(&table.terminal, node_results);
    free((void *)rows);
}
