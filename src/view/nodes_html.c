#include "view/nodes.h"

#include "cluster/outliers.h"
#include "view/html.h"

#include <math.h>

enum { TEXT = 4096, MOST_DESCRIBED = 200, FEW_NODES = 48, SHADES = 5 };

static const char style[] =
    "<style>.heat td,.heat th{padding:4px 7px;font-size:13px}.heat th.over{text-align:center}"
    ".map{display:flex;flex-wrap:wrap;gap:2px;margin-top:8px}"
    ".map i{width:11px;height:11px;border-radius:2px}"
    ".h0{background:#3a9d7230}.h1{background:#e6b93c55}.h2{background:#e6953c88}"
    ".h3{background:#e0683cbb}.h4{background:#d13b3b;color:#fff}"
    ".hx{background:var(--line)}</style>\n";

/* The CSS class for a value that is `slowness` times worse than the median of its peers. */
static const char *shade_of(double slowness)
{
    static const char *const classes[SHADES] = {"h0", "h1", "h2", "h3", "h4"};
    static const double starts[SHADES] = {0, 1.25, 1.5, 2.5, 5};
    size_t shade = SHADES - 1;
    while (shade && slowness < starts[shade])
        shade--;
    return isnan(slowness) ? "hx" : classes[shade];
}

static double slowness_in(const struct node_results *results, const struct entry *entry,
                          size_t column)
{
    int path = results->columns[column].path;
    return entry->state == NODE_READY && path != NO_PATH && entry->paths[path].status == PATH_HUNG
               ? HUGE_VAL
               : entry->slowness[column];
}

static void print_outliers(const struct node_results *results, FILE *out)
{
    AUTO_FREE char *exclusion = node_results_exclusion(results);
    if (!exclusion)
        return;
    fputs("<h2>Odd nodes</h2>\n<div class=\"card\">\n", out);
    for (size_t i = 0, described = 0; i < results->count && described < MOST_DESCRIBED; i++) {
        char text[TEXT];
        if (!entry_is_outlier(&results->entries[i]))
            continue;
        node_results_describe(results, &results->entries[i], text, sizeof text);
        html_put(out, "<p><b>%s</b>: %s</p>\n", results->entries[i].name, text);
        described++;
    }
    html_put(out, "<pre>%s</pre></div>\n", exclusion);
}

/* A square for each node, in the shade of its worst figure, where rows would be too many to see. */
static void print_map(const struct node_results *results, FILE *out)
{
    fputs("<h2>All nodes, by their worst figure</h2>\n<div class=\"card map\">", out);
    for (const struct entry *at = results->entries; at < results->entries + results->count; at++) {
        double worst = NAN;
        for (size_t i = 0; i < results->column_count; i++)
            worst = fmax(worst, slowness_in(results, at, i));
        html_put(out, "<i class=\"%s\" title=\"%s\"></i>", shade_of(worst), at->name);
    }
    fputs("</div>\n", out);
}

static void print_headings(const struct node_results *results, FILE *out)
{
    fputs("<tr><th></th>", out);
    for (size_t i = 0, span; i < results->column_count; i += span) {
        int path = results->columns[i].path;
        for (span = 1; i + span < results->column_count && results->columns[i + span].path == path;)
            span++;
        fprintf(out, "<th class=\"over path\" colspan=\"%zu\">", span);
        html_put(out, "%s</th>", path == NO_PATH ? "" : node_results_path_name(results, path));
    }
    fputs("</tr>\n<tr><th>node</th>", out);
    for (size_t i = 0; i < results->column_count; i++)
        html_put(out, "<th style=\"text-align:right\">%s</th>", column_label(&results->columns[i]));
    fputs("</tr>\n<tr><td><b>median</b></td>", out);
    for (const struct column *at = results->columns; at < results->columns + results->column_count;
         at++)
        html_put(out, "<td class=\"number\"><b>%s</b></td>",
                 format_figure(at->figure, at->median).text);
    fputs("</tr>\n", out);
}

static void print_row(const struct node_results *results, const struct entry *entry, FILE *out)
{
    html_put(out, "<tr><td title=\"%s\">%s</td>", entry->node.model, entry->name);
    for (size_t i = 0; i < results->column_count; i++) {
        const struct column *column = &results->columns[i];
        double slowness = slowness_in(results, entry, i);
        html_put(out, "<td class=\"number %s\">%s</td>", shade_of(slowness),
                 isinf(slowness)
                     ? "hung"
                     : format_figure(column->figure, node_results_value(entry, column)).text);
    }
    fputs("</tr>\n", out);
}

static void print_table(const struct node_results *results, FILE *out)
{
    fputs(
        "<h2>Figures</h2>\n<div class=\"card\"><p class=\"faint\">Times worse than the median of "
        "its like: <span class=\"key h0\"></span>about the same &nbsp; <span class=\"key h1\">"
        "</span>1.25 &nbsp; <span class=\"key h2\"></span>1.5 &nbsp; <span class=\"key h3\"></span>"
        "2.5 &nbsp; <span class=\"key h4\"></span>5 or more</p>\n<table class=\"heat\">\n",
        out);
    print_headings(results, out);
    for (int is_outlier = 1; is_outlier >= 0; is_outlier--)
        for (const struct entry *at = results->entries; at < results->entries + results->count;
             at++)
            if (at->state == NODE_READY && entry_is_outlier(at) == is_outlier)
                print_row(results, at, out);
    fputs("</table></div>\n", out);
}

static void print_scaling(const struct node_results *results, int path, FILE *out)
{
    html_put(out,
             "<h2>%s, read by several nodes at once</h2>\n<div class=\"card\"><table><tr><th>nodes"
             "</th><th>streams in all</th><th>4 KiB reads in all</th></tr>\n",
             node_results_path_name(results, path));
    for (const struct round *at = results->rounds; at < results->rounds + results->round_count;
         at++)
        html_put(out, "<tr><td>%s</td><td>%s</td><td>%s</td></tr>\n", format_count(at->nodes).text,
                 format_figure(FIG_STREAM_PEAK, at->stream[path]).text,
                 format_figure(FIG_RANDOM_PEAK, at->random[path]).text);
    fputs("</table></div>\n", out);
}

void node_results_print_html(const struct node_results *results, FILE *out)
{
    char verdict[TEXT];
    node_results_verdict(results, verdict, sizeof verdict);
    html_begin(out, "hither nodes", verdict);
    fputs(style, out);
    if (results->command)
        html_put(out, "<pre>%s</pre>\n", results->command);
    if (results->count > FEW_NODES)
        print_map(results, out);
    print_outliers(results, out);
    AUTO(string_list_clear) struct string_list remarks = {0};
    node_results_remarks(results, &remarks);
    for (size_t i = 0; i < remarks.count; i++)
        html_put(out, "<p class=\"note\">%s</p>\n", remarks.items[i]);
    for (int path = 0; results->round_count && path < (int)results->paths.count; path++)
        print_scaling(results, path, out);
    print_table(results, out);
    html_end(out);
}
