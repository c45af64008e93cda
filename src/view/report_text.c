#include "view/report.h"

#include "util/cleanup.h"
#include "util/units.h"
#include "view/breakdown.h"
#include "view/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    INDENT = 3,
    NAME_COLUMNS = 8,  /* before a bar */
    TIME_COLUMNS = 13, /* after it */
    LISTED_STRAGGLERS = 3,
};

/* Each part has a mark of its own, so that colour is never needed. */
static const struct {
    const char *ascii, *utf8;
    enum style style;
} marks[PART_COUNT] = {
    [PART_COMPUTING] = {"#", "\u2588", STYLE_GREEN},
    [PART_CPU_WAIT] = {"~", "\u2592", STYLE_YELLOW},
    [PART_OPENS] = {"O", "O", STYLE_RED},
    [PART_READS] = {"r", "r", STYLE_BLUE},
    [PART_WRITES] = {"W", "W", STYLE_MAGENTA},
    [PART_SYNCS] = {"s", "s", STYLE_CYAN},
    [PART_LOCKS] = {"L", "L", STYLE_YELLOW},
    [PART_FAULTS] = {"f", "f", STYLE_MAGENTA},
    [PART_OTHER] = {".", "\u00b7", STYLE_FAINT},
};

static void put_marks(struct terminal *terminal, enum part part, size_t count)
{
    const char *mark = terminal->utf8 ? marks[part].utf8 : marks[part].ascii;
    terminal_repeat(terminal, marks[part].style, mark, count);
}

/* Equal times get equal lengths in both bars, but for the largest part, which takes up the errors
 * of rounding. A part that is not in the legend is not drawn. */
static void put_cells(struct terminal *terminal, const struct bars *bars,
                      const struct breakdown *bar, size_t cells)
{
    long lengths[PART_COUNT], drawn = 0;
    double sum = 0;
    enum part largest = 0;
    for (enum part part = 0; part < PART_COUNT; part++) {
        double share = part_matters(bars, part) ? share_of(bar->seconds[part], bars->scale) : 0;
        lengths[part] = lround(share * (double)cells);
        drawn += lengths[part];
        sum += bar->seconds[part];
        largest = bar->seconds[part] > bar->seconds[largest] ? part : largest;
    }
    if (part_matters(bars, largest))
        lengths[largest] += lround(share_of(sum, bars->scale) * (double)cells) - drawn;
    for (enum part part = 0; part < PART_COUNT; part++)
        put_marks(terminal, part, lengths[part] > 0 ? (size_t)lengths[part] : 0);
}

static void print_bar(struct terminal *terminal, const struct bars *bars,
                      const struct breakdown *bar)
{
    size_t end = terminal->width - TIME_COLUMNS - 1;
    terminal_put(terminal, STYLE_PLAIN, bar->name);
    terminal_pad(terminal, *bar->name ? NAME_COLUMNS : 0);
    terminal_put(terminal, STYLE_PLAIN, "[");
    put_cells(terminal, bars, bar, end - terminal->column);
    terminal_pad(terminal, end);
    terminal_put(terminal, STYLE_PLAIN, "] ");
    terminal_put(terminal, STYLE_BOLD, format_seconds(bar->record->elapsed).text);
    terminal_end_line(terminal);
}

static void put_legend_entry(struct terminal *terminal, const struct bars *bars, enum part part)
{
    const struct breakdown *run = &bars->each[bars->count - 1];
    struct quantity before = format_seconds(bars->each[0].seconds[part]);
    struct quantity now = format_seconds(run->seconds[part]);
    bool changed = strcmp(before.text, now.text) != 0;
    char entry[160];
    snprintf(entry, sizeof entry, " %s %s%s%s (%.0f%%)", part_label(part),
             changed ? before.text : "", changed ? " -> " : "", now.text,
             100 * share_of(run->seconds[part], run->total));
    terminal_make_way(terminal, 1 + terminal_columns(entry), 3, 1);
    put_marks(terminal, part, 1);
    terminal_put(terminal, STYLE_PLAIN, entry);
}

static void print_bars(struct terminal *terminal, const struct report *report)
{
    struct bars bars = bars_of(report);
    if (bars.scale <= 0)
        return;
    terminal_end_line(terminal);
    for (size_t i = 0; i < bars.count; i++)
        print_bar(terminal, &bars, &bars.each[i]);
    for (enum part part = 0; part < PART_COUNT; part++)
        if (part_matters(&bars, part))
            put_legend_entry(terminal, &bars, part);
    if (terminal->column)
        terminal_end_line(terminal);
    terminal_wrap(terminal, STYLE_FAINT, 1, THREADS_NOTE);
}

static void put_heading(struct terminal *terminal, const struct finding *finding, size_t rank)
{
    char heading[128];
    snprintf(heading, sizeof heading, "%zu. %s, %s", rank, finding->cause,
             format_seconds(finding->seconds).text);
    terminal_put(terminal, STYLE_BOLD, heading);
    if (finding->summary) {
        terminal_put(terminal, STYLE_PLAIN, ": ");
        terminal_put(terminal, STYLE_PLAIN, finding->summary);
    }
}

static void print_location(struct terminal *terminal, const struct location *location)
{
    char type[RECORD_NAME + 4] = "";
    if (*location->type)
        snprintf(type, sizeof type, " (%s)", location->type);
    if (*location->path && *location->mount)
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "In %s, on %s%s.", location->path,
                      location->mount, type);
    else if (*location->path)
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "In %s%s.", location->path, type);
    else if (*location->mount)
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "On %s%s.", location->mount, type);
}

static void print_finding(struct terminal *terminal, const struct finding *finding, size_t rank)
{
    put_heading(terminal, finding, rank);
    terminal_end_line(terminal);
    if (*finding->evidence)
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "%s", finding->evidence);
    print_location(terminal, &finding->location);
    if (*finding->advice)
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "%s", finding->advice);
    if (*finding->command) /* with no prompt before it, so that it can be pasted */
        terminal_print_line(terminal, STYLE_CYAN, INDENT + 2, finding->command);
}

static void print_finding_briefly(struct terminal *terminal, const struct finding *finding,
                                  size_t rank)
{
    static const char joint[] = ", in ";
    put_heading(terminal, finding, rank);
    size_t columns = terminal_columns(joint) + terminal_columns(finding->location.path);
    if (*finding->location.path && terminal->column + columns <= terminal->width) {
        terminal_put(terminal, STYLE_PLAIN, joint);
        terminal_put(terminal, STYLE_PLAIN, finding->location.path);
    }
    terminal_end_line(terminal);
}

static void print_findings(struct terminal *terminal, const struct report *report, size_t in_full)
{
    for (size_t i = 0; i < report->finding_count; i++) {
        if (i <= in_full)
            terminal_end_line(terminal);
        if (i < in_full)
            print_finding(terminal, &report->findings[i], i + 1);
        else
            print_finding_briefly(terminal, &report->findings[i], i + 1);
    }
    if (in_full < report->finding_count)
        terminal_wrap(terminal, STYLE_FAINT, INDENT,
                      "--json and --html give each finding in full.");
}

static void print_runs(struct terminal *terminal, const struct report *report)
{
    size_t count = report->straggler_count;
    terminal_wrap(terminal, STYLE_PLAIN, 0, "%s run%s: fastest %s, median %s, slowest %s.%s",
                  format_count(report->run_count).text, report->run_count > 1 ? "s" : "",
                  format_seconds(report->fastest).text, format_seconds(report->median).text,
                  format_seconds(report->slowest).text, count ? " Stragglers:" : "");
    /* A line that says "and 1 more" might as well name it. */
    size_t listed = count > LISTED_STRAGGLERS + 1 ? LISTED_STRAGGLERS : count;
    for (size_t i = 0; i < listed; i++) {
        const struct straggler *run = &report->stragglers[i];
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "%s took %s%s%s%s%s", run->file,
                      format_seconds(run->elapsed).text, *run->host ? " on " : "", run->host,
                      run->cause ? ": " : "", run->cause ? run->cause : "");
    }
    if (listed < count)
        terminal_wrap(terminal, STYLE_FAINT, INDENT, "and %zu more, which --json and --html list",
                      count - listed);
    if (*report->interference)
        terminal_wrap(terminal, STYLE_PLAIN, 0, "%s", report->interference);
}

static void print_ranks(struct terminal *terminal, const struct record_ranks *ranks)
{
    const struct attendance *seen = &ranks->attendance;
    char launches[64] = "";
    if (seen->launches > 1)
        snprintf(launches, sizeof launches, " in %s launches", format_count(seen->launches).text);
    terminal_wrap(terminal, STYLE_PLAIN, 0,
                  "The job took %s, and hither saw %s rank%s%s. The slowest:",
                  format_seconds(ranks->job_elapsed).text, format_count(seen->heard).text,
                  seen->heard == 1 ? "" : "s", launches);
    for (size_t i = 0; i < ranks->slowest_count && i <= LISTED_STRAGGLERS; i++) {
        const struct rank_figures *rank = &ranks->slowest[i];
        char program[64] = "", lost[RECORD_NAME + 64] = "";
        if (*launches)
            snprintf(program, sizeof program, " of %.40s", rank->command);
        if (*rank->cause)
            snprintf(lost, sizeof lost, ", and lost %s: %s", format_seconds(rank->lost).text,
                     rank->cause);
        terminal_wrap(terminal, STYLE_PLAIN, INDENT, "rank %" PRIu64 "%s on %s took %s%s",
                      rank->rank, program, rank->host, format_seconds(rank->elapsed).text, lost);
    }
    if (ranks->alike > LISTED_STRAGGLERS + 1)
        terminal_wrap(terminal, STYLE_PLAIN, 0,
                      "In all, %s of the ranks have %s as their first cause.",
                      format_count(ranks->alike).text, ranks->slowest->cause);
}

static void print_report(struct terminal *terminal, const struct report *report, size_t in_full)
{
    terminal_wrap(terminal, STYLE_BOLD, 0, "%s", report->verdict);
    print_bars(terminal, report);
    print_findings(terminal, report, in_full);
    bool has_ranks = !report->baseline && report->record->ranks.slowest_count;
    if (report->predicted > 0 || report->run_count || has_ranks || report->note_count)
        terminal_end_line(terminal);
    if (has_ranks)
        print_ranks(terminal, &report->record->ranks);
    if (report->predicted > 0)
        terminal_wrap(
            terminal, STYLE_PLAIN, 0, "Estimate: about %s under 'hither run', instead of %s.",
            format_seconds(report->predicted).text, format_seconds(report->record->elapsed).text);
    if (report->run_count)
        print_runs(terminal, report);
    for (size_t i = 0; i < report->note_count; i++)
        terminal_wrap(terminal, STYLE_PLAIN, 0, "Note: %s", report->notes[i]);
}

/* Whether the report fits on the screen, with a row left for the prompt. */
static bool fits(struct terminal terminal, const struct report *report, size_t in_full)
{
    terminal.out = NULL;
    print_report(&terminal, report, in_full);
    return terminal.rows < terminal.height;
}

void report_print(const struct report *report, FILE *out)
{
    struct terminal terminal = terminal_of(out);
    size_t in_full = report->finding_count;
    while (in_full > 1 && !fits(terminal, report, in_full))
        in_full--;

    /* It is written in one piece, because stderr has no buffer and other jobs may share the log. */
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *buffer = open_memstream(&text, &size);
    terminal.out = buffer ? buffer : out;
    print_report(&terminal, report, in_full);
    if (buffer && fclose(buffer) == 0)
        fwrite(text, 1, size, out);
}
