#include "view/probe.h"

#include "probe/advice.h"
#include "probe/readers.h"
#include "util/json.h"
#include "view/terminal.h"

#include <math.h>
#include <string.h>

enum { INDENT = 2, VALUES = 15, TEXT = 4096 };

static void put_label(struct terminal *terminal, const char *label)
{
    terminal_pad(terminal, INDENT);
    terminal_put(terminal, STYLE_FAINT, label);
    terminal_pad(terminal, VALUES);
}

static void print_chain(struct terminal *terminal, const struct chain *chain)
{
    char text[TEXT] = "";
    for (size_t i = 0; i < chain->count; i++) {
        const struct layer *layer = &chain->layers[i];
        size_t length = strlen(text);
        snprintf(text + length, TEXT - length, *layer->name ? "%s%s (%s)" : "%s%s%s",
                 i ? " > " : "", layer->type, layer->name);
    }
    put_label(terminal, "lies on");
    terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s%s%s", text, *chain->server ? " > server " : "",
                  chain->server);
}

static void print_latencies(struct terminal *terminal, const double *figures)
{
    for (enum figure figure = FIG_LOOKUP; figure <= FIG_RANDOM_READ; figure += 2) {
        char text[128];
        if (isnan(figures[figure]))
            continue;
        if (!terminal->column)
            put_label(terminal, "latency");
        snprintf(text, sizeof text, "%s %s", figure_facts[figure].label,
                 format_figure(figure, figures[figure]).text);
        size_t length = strlen(text) + 1;
        snprintf(text + length, sizeof text - length, " (p99 %s)",
                 format_figure(figure, figures[figure + 1]).text);
        terminal_make_way(terminal, length + strlen(text + length),
                          terminal->column > VALUES ? 3 : 0, VALUES);
        terminal_put(terminal, STYLE_PLAIN, text);
        terminal_put(terminal, STYLE_FAINT, text + length);
    }
    if (terminal->column)
        terminal_end_line(terminal);
}

/* `one` is the rate of one reader. The next two figures are the peak rate and its readers. */
static void print_scaling(struct terminal *terminal, const char *label, const double *figures,
                          enum figure one, double most)
{
    double readers = figures[one + 2];
    if (isnan(figures[one]))
        return;
    put_label(terminal, label);
    struct quantity alone = format_figure(one, figures[one]);
    if (isnan(readers))
        terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s for one reader", alone.text);
    else if (readers <= 1)
        terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s for one reader; more do not help",
                      alone.text);
    else
        terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s for one reader, %s for %.0f; %s",
                      alone.text, format_figure(one, figures[one + 1]).text, readers,
                      readers >= most ? "more were not tried" : "more do not help");
}

static void print_figures(struct terminal *terminal, const double *figures)
{
    print_latencies(terminal, figures);
    print_scaling(terminal, "4 KiB reads", figures, FIG_RANDOM_RATE, MOST_RANDOM_READERS);
    print_scaling(terminal, "streams", figures, FIG_STREAM, MOST_STREAMS);
    if (!isnan(figures[FIG_SMALL_FILES])) {
        put_label(terminal, "small files");
        terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s for one reader",
                      format_figure(FIG_SMALL_FILES, figures[FIG_SMALL_FILES]).text);
    }
    if (!isnan(figures[FIG_WRITE]) || !isnan(figures[FIG_CREATES])) {
        put_label(terminal, "writing");
        terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s in one stream; new small files %s",
                      format_figure(FIG_WRITE, figures[FIG_WRITE]).text,
                      format_figure(FIG_CREATES, figures[FIG_CREATES]).text);
    }
}

static void print_heading(struct terminal *terminal, const struct path_result *path)
{
    static const enum style styles[] = {STYLE_GREEN, STYLE_GREEN, STYLE_PLAIN, STYLE_YELLOW};
    enum storage_kind measured = measured_kind(path);
    terminal_put(terminal, STYLE_BOLD, path->path);
    terminal_put(terminal, STYLE_PLAIN, path->status == PATH_OK ? ": " : ":");
    if (path->status != PATH_OK) {
        terminal_wrap(terminal, STYLE_RED, INDENT, "%s. %s.",
                      path->status == PATH_HUNG ? "hung" : "failed", path->problem);
        return;
    }
    terminal_put(terminal, styles[path->chain.kind], storage_kind_name(path->chain.kind));
    if (path->chain.kind == STORAGE_UNKNOWN && measured != STORAGE_UNKNOWN && !disagreement(path))
        terminal_put(terminal, STYLE_PLAIN,
                     measured == STORAGE_LOCAL ? ", answers like a local disk"
                                               : ", answers like a network disk");
    if (isnan(path->figures[FIG_FREE]))
        terminal_end_line(terminal);
    else
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "; %s free%s",
                      format_figure(FIG_FREE, path->figures[FIG_FREE]).text,
                      path->writable ? "" : ", not writable");
}

static void print_path(struct terminal *terminal, const struct probe_report *report,
                       const struct path_result *path)
{
    print_heading(terminal, path);
    if (path->same_as) {
        terminal_wrap(terminal, STYLE_FAINT, INDENT, "The same file system as %s.",
                      report->paths[path->same_as - 1].path);
        return;
    }
    if (disagreement(path))
        terminal_wrap(terminal, STYLE_RED, INDENT, "It %s.", disagreement(path));
    if (path->chain.count)
        print_chain(terminal, &path->chain);
    print_figures(terminal, path->figures);
    for (size_t i = 0; i < path->note_count; i++)
        terminal_wrap(terminal, STYLE_FAINT, INDENT, "%s", path->notes[i]);
    if (path->status == PATH_OK && path->chain.kind != STORAGE_MEMORY)
        terminal_wrap(terminal, STYLE_FAINT, INDENT,
                      "Measured in %s; burst credits can flatter a short probe.",
                      format_seconds(path->seconds).text);
}

static void print_node(struct terminal *terminal, const struct node_result *node)
{
    const double *figures = node->figures;
    char quota[48] = "";
    if (!isnan(figures[FIG_CPU_QUOTA]))
        snprintf(quota, sizeof quota, " with a quota of %.3g", figures[FIG_CPU_QUOTA]);
    terminal_put(terminal, STYLE_BOLD, node->host);
    terminal_wrap(terminal, STYLE_PLAIN, INDENT, ": %s of %s CPUs%s%s%s%s, %s of memory",
                  format_figure(FIG_CPUS, figures[FIG_CPUS]).text,
                  format_figure(FIG_CPUS, figures[FIG_CPUS_PRESENT]).text, *node->model ? " (" : "",
                  node->model, *node->model ? ")" : "", quota,
                  format_figure(FIG_MEMORY, figures[FIG_MEMORY]).text);
    put_label(terminal, "matrix code");
    terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s on one core, %s on all; the slowest %s",
                  format_figure(FIG_ONE_CORE, figures[FIG_ONE_CORE]).text,
                  format_figure(FIG_ALL_CORES, figures[FIG_ALL_CORES]).text,
                  format_figure(FIG_SLOWEST_CORE, figures[FIG_SLOWEST_CORE]).text);
    put_label(terminal, "clock");
    terminal_wrap(terminal, STYLE_PLAIN, VALUES,
                  "%s in effect, with all cores at work; the slowest %s",
                  format_figure(FIG_CLOCK, figures[FIG_CLOCK]).text,
                  format_figure(FIG_SLOWEST_CLOCK, figures[FIG_SLOWEST_CLOCK]).text);
    put_label(terminal, "memory");
    terminal_wrap(terminal, STYLE_PLAIN, VALUES, "%s",
                  format_figure(FIG_MEMORY_RATE, figures[FIG_MEMORY_RATE]).text);
    put_label(terminal, "CPU lost to");
    terminal_wrap(terminal, STYLE_PLAIN, VALUES, "others' load %s, steal %s, throttling %s",
                  format_figure(FIG_OTHER_LOAD, figures[FIG_OTHER_LOAD]).text,
                  format_figure(FIG_STEAL, figures[FIG_STEAL]).text,
                  format_figure(FIG_THROTTLED, figures[FIG_THROTTLED]).text);
}

void probe_print(const struct probe_report *report, FILE *out)
{
    struct terminal terminal = terminal_of(out);
    for (size_t i = 0; i < report->count; i++) {
        print_path(&terminal, report, &report->paths[i]);
        terminal_end_line(&terminal);
    }
    print_node(&terminal, report->node);
    terminal_end_line(&terminal);
    for (size_t i = 0; i < report->advice->count; i++) {
        const char *sentence = report->advice->items[i];
        const char *command = strstr(sentence, ": hither run ");
        terminal_wrap(&terminal, STYLE_PLAIN, 0, "%.*s",
                      command ? (int)(command + 1 - sentence) : TEXT, sentence);
        if (command)
            terminal_print_line(&terminal, STYLE_CYAN, INDENT, command + 2);
    }
}

static json_t *sentences_json(const struct string_list *sentences)
{
    json_t *array = json_array();
    for (size_t i = 0; i < sentences->count; i++)
        json_array_append_new(array, json_text(sentences->items[i]));
    return array;
}

void probe_print_json(const struct probe_report *report, FILE *out)
{
    const struct path_result *cache = best_cache(report->paths, report->count);
    json_t *root = json_object();
    json_t *paths = json_array();
    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(paths, path_result_json(&report->paths[i]));
    json_put(root, "paths", paths);
    json_put(root, "node", node_result_json(report->node));
    json_put(root, "cache", json_text_or_null(cache ? cache->path : NULL));
    json_put(root, "advice", sentences_json(report->advice));
    json_put(root, "unmet", sentences_json(report->unmet));
    json_print(root, out);
}
