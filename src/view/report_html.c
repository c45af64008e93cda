#include "view/report.h"

#include "util/units.h"
#include "view/breakdown.h"
#include "view/charts.h"
#include "view/html.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <time.h>

static void begin_section(FILE *out, const char *heading)
{
    html_put(out, "<section>\n<h2>%s</h2>\n", heading);
}

/* With two runs on the page, a section about one of them says which. */
static void begin_run_section(FILE *out, const struct report *report, const char *heading)
{
    struct bars bars = bars_of(report);
    if (bars.count > 1)
        html_put(out, "<section>\n<h2>%s, in the %s run</h2>\n", heading, bars.each[1].name);
    else
        begin_section(out, heading);
}

static void put_key(FILE *out, enum part part)
{
    fprintf(out, "<span class=\"key c%u\"></span>%s", part, part_label(part));
}

/* A part that would be too thin to see is neither drawn nor in the legend. */
static bool is_drawn(double seconds, double scale)
{
    return share_of(seconds, scale) >= 0.005;
}

static void put_parts(FILE *out, const double seconds[static PART_COUNT], double scale)
{
    fputs("<div class=\"bar\">", out);
    for (enum part part = 0; part < PART_COUNT; part++)
        if (is_drawn(seconds[part], scale))
            fprintf(out, "<span class=\"c%u\" style=\"width:%.2f%%\" title=\"%s, %s\"></span>",
                    part, 100 * share_of(seconds[part], scale), part_label(part),
                    format_seconds(seconds[part]).text);
    fputs("</div>\n", out);
}

/* Draws seconds by activity, and adds them to `drawn` unless that is NULL. */
static void put_bar(FILE *out, const double seconds[static ACT_COUNT], double scale, double *drawn)
{
    double parts[PART_COUNT];
    for (enum part part = 0; part < PART_COUNT; part++) {
        parts[part] = part_seconds(seconds, part);
        if (drawn && is_drawn(parts[part], scale))
            drawn[part] += parts[part];
    }
    put_parts(out, parts, scale);
}

static void put_run_bar(FILE *out, const struct breakdown *bar, double scale)
{
    const struct record *record = bar->record;
    html_put(out, "<h3><span class=\"number\">%s</span>The %s%srun",
             format_seconds(record->elapsed).text, bar->name, *bar->name ? " " : "");
    if (*record->host)
        html_put(out, " <span class=\"faint\">on %s</span>", record->host);
    fputs("</h3>\n", out);
    put_bar(out, record->seconds, scale, NULL);
}

static void put_legend_row(FILE *out, const struct bars *bars, enum part part)
{
    fputs("<tr><td>", out);
    put_key(out, part);
    fputs("</td>", out);
    for (const struct breakdown *bar = bars->each; bar < bars->each + bars->count; bar++)
        fprintf(out, "<td class=\"number\">%s</td><td class=\"number faint\">%.0f%%</td>",
                format_seconds(bar->seconds[part]).text,
                100 * share_of(bar->seconds[part], bar->total));
    fputs("</tr>\n", out);
}

/* The findings' shares of the same bar, each in the colours of the parts that it is made of. */
static void put_causes(FILE *out, const struct report *report)
{
    double elapsed = report->record->elapsed;
    if (report->baseline || !report->finding_count)
        return;
    fputs("<table>\n<tr><th>cause</th><th class=\"half\">made of</th><th class=\"number\">time</th>"
          "<th class=\"number\">share</th></tr>\n",
          out);
    for (const struct finding *at = report->findings; at < report->findings + report->finding_count;
         at++) {
        html_put(out, "<tr><td><b>%s</b></td><td>", at->cause);
        put_parts(out, at->parts, elapsed);
        fprintf(out,
                "</td><td class=\"number\">%s</td><td class=\"number\"><b>%.0f%%</b></td></tr>\n",
                format_seconds(at->seconds).text, 100 * share_of(at->seconds, elapsed));
    }
    fputs("</table>\n", out);
}

static void put_bars(FILE *out, const struct report *report)
{
    struct bars bars = bars_of(report);
    if (bars.scale <= 0)
        return;
    begin_section(out, "Where the time went");
    fputs("<div class=\"card\">\n", out);
    for (size_t i = 0; i < bars.count; i++)
        put_run_bar(out, &bars.each[i], bars.scale);
    fputs("<table>\n<tr><th>part</th>", out);
    for (size_t i = 0; i < bars.count; i++)
        html_put(out, "<th class=\"number\">%s</th><th class=\"number\">share</th>",
                 bars.count > 1 ? bars.each[i].name : "time");
    fputs("</tr>\n", out);
    for (enum part part = 0; part < PART_COUNT; part++)
        if (is_drawn(bars.each[0].seconds[part], bars.scale) ||
            is_drawn(bars.each[bars.count - 1].seconds[part], bars.scale))
            put_legend_row(out, &bars, part);
    fputs("</table>\n", out);
    put_causes(out, report);
    fputs("<p class=\"faint\">" THREADS_NOTE "</p>\n</div>\n</section>\n", out);
}

static void put_paragraph(FILE *out, const char *text)
{
    if (*text)
        html_put(out, "<p>%s</p>\n", text);
}

static void put_location(FILE *out, const struct location *location)
{
    if (!*location->path && !*location->mount)
        return;
    fputs("<p class=\"faint\">", out);
    if (*location->path)
        html_put(out, "In <span class=\"path\">%s</span>", location->path);
    if (*location->mount)
        html_put(out, "%s <span class=\"path\">%s</span>", *location->path ? ", on" : "On",
                 location->mount);
    if (*location->type)
        html_put(out, " (%s)", location->type);
    fputs("</p>\n", out);
}

static void put_finding(FILE *out, const struct finding *finding, size_t rank)
{
    html_put(out,
             "<article class=\"card\">\n<h3><span class=\"number\">%s</span>%s. %s "
             "<span class=\"faint\">%s</span></h3>\n",
             format_seconds(finding->seconds).text, format_count(rank).text, finding->cause,
             finding->summary ? finding->summary : "");
    put_paragraph(out, finding->evidence);
    put_location(out, &finding->location);
    put_paragraph(out, finding->advice);
    if (*finding->command)
        html_put(out, "<pre>%s</pre>\n", finding->command);
    fputs("</article>\n", out);
}

static void put_findings(FILE *out, const struct report *report)
{
    if (!report->finding_count && !(report->predicted > 0))
        return;
    begin_section(out, "Findings");
    for (size_t i = 0; i < report->finding_count; i++)
        put_finding(out, &report->findings[i], i + 1);
    if (report->predicted > 0)
        html_put(out,
                 "<p class=\"note\">Estimate: about <b>%s</b> under "
                 "<span class=\"path\">hither run</span>, instead of %s.</p>\n",
                 format_seconds(report->predicted).text,
                 format_seconds(report->record->elapsed).text);
    fputs("</section>\n", out);
}

/* Writes a legend of the parts that have any time in `seconds`. */
static void put_keys(FILE *out, const double seconds[static PART_COUNT])
{
    fputs("<p class=\"faint\">", out);
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (seconds[part] > 0) {
            fputs("<span class=\"number\">", out);
            put_key(out, part);
            fputs("</span>&emsp;\n", out);
        }
    }
    fputs("</p>\n", out);
}

/* A straggler's cause is what sets it apart from the median run. */
static const char *cause_of_task(const struct report *report, const struct task *task)
{
    for (size_t i = 0; task->lags && i < report->straggler_count; i++)
        if (strcmp(report->stragglers[i].file, task->file) == 0 && report->stragglers[i].cause)
            return report->stragglers[i].cause;
    return task->cause ? task->cause : "";
}

static void put_tasks(FILE *out, const struct report *report)
{
    double drawn[PART_COUNT] = {0};
    fputs("<table>\n<tr><th>task</th><th>host</th><th>cause</th><th></th>"
          "<th class=\"number\">time</th></tr>\n",
          out);
    for (const struct task *at = report->tasks; at < report->tasks + report->task_count; at++) {
        html_put(out, "<tr><td class=\"path\">%s</td><td>%s</td><td>%s", at->file, at->host,
                 cause_of_task(report, at));
        fputs(at->lags ? " <b>straggler</b></td><td>" : "</td><td>", out);
        put_bar(out, at->seconds, report->slowest, drawn);
        html_put(out, "</td><td class=\"number\">%s</td></tr>\n", format_seconds(at->elapsed).text);
    }
    fputs("</table>\n", out);
    put_keys(out, drawn);
    if (report->task_count < report->run_count)
        html_put(out, "<p class=\"faint\">These are the slowest %s.</p>\n",
                 format_count(report->task_count).text);
}

static void put_runs(FILE *out, const struct report *report)
{
    if (!report->run_count)
        return;
    begin_section(out, "All runs");
    html_put(out,
             "<div class=\"card\">\n"
             "<p>%s run%s: fastest <b>%s</b>, median <b>%s</b>, slowest <b>%s</b>.</p>\n",
             format_count(report->run_count).text, report->run_count > 1 ? "s" : "",
             format_seconds(report->fastest).text, format_seconds(report->median).text,
             format_seconds(report->slowest).text);
    put_paragraph(out, report->interference);
    put_tasks(out, report);
    fputs("</div>\n</section>\n", out);
}

static void put_ranks(FILE *out, const struct record_ranks *ranks)
{
    const struct rank_figures *end = ranks->slowest + ranks->slowest_count;
    double drawn[PART_COUNT] = {0};
    double longest = 0;
    if (!ranks->slowest_count)
        return;
    for (const struct rank_figures *at = ranks->slowest; at < end; at++)
        longest = fmax(longest, at->elapsed);
    begin_section(out, "Ranks");
    html_put(
        out,
        "<div class=\"card\">\n<p>The job took <b>%s</b>. Of %s ranks, these are the slowest.</p>\n"
        "<table>\n<tr><th>rank</th><th>host</th><th>cause</th><th></th>"
        "<th class=\"number\">time</th></tr>\n",
        format_seconds(ranks->job_elapsed).text, format_count(ranks->attendance.heard).text);
    for (const struct rank_figures *at = ranks->slowest; at < end; at++) {
        html_put(out, "<tr><td>%s</td><td>%s</td><td>%s</td><td>", format_count(at->rank).text,
                 at->host, at->cause);
        put_bar(out, at->seconds, longest, drawn);
        html_put(out, "</td><td class=\"number\">%s</td></tr>\n", format_seconds(at->elapsed).text);
    }
    fputs("</table>\n", out);
    put_keys(out, drawn);
    fputs("</div>\n</section>\n", out);
}

static void put_timeline(FILE *out, const struct report *report)
{
    const struct record *record = report->record;
    if (!has_timeline(record))
        return;
    double seconds[PART_COUNT] = {0};
    for (size_t i = 0; i < record->moment_count; i++)
        for (enum part part = 0; part < PART_COUNT; part++)
            seconds[part] += record->moments[i].seconds[part];

    begin_run_section(out, report, "Timeline");
    fputs("<figure class=\"card\">\n<h3>CPUs in use</h3>\n", out);
    chart_cpus(out, record);
    fputs("<p class=\"faint\"><span class=\"key c0\"></span>CPUs that the job's threads kept busy"
          "&emsp;<span class=\"dash\"></span>CPUs that it may use</p>\n",
          out);
    fputs("<h3>Share of the time</h3>\n", out);
    chart_parts(out, record);
    put_keys(out, seconds);
    fputs("</figure>\n</section>\n", out);
}

/* Reads are sorted into kinds only when they are slow, so the fast ones are those of all kinds. */
static uint64_t fast_calls(const struct record *record, enum activity activity)
{
    bool read = part_of(activity) == PART_READS;
    uint64_t fast = record->calls[read ? ACT_READ_SMALL : activity].count;
    for (enum activity other = 0; other < ACT_CALLS; other++) {
        uint64_t slow = record->calls[other].slow_count;
        if (read ? part_of(other) == PART_READS : other == activity)
            fast -= slow < fast ? slow : fast;
    }
    return fast;
}

static void put_histogram(FILE *out, const struct record *record, enum activity activity)
{
    const struct calls *calls = &record->calls[activity];
    const char *label = activity_label(activity);
    fprintf(out, "<figure class=\"card\">\n<h3><span class=\"number\">%s</span>%c%s</h3>\n",
            format_seconds(calls->slow_seconds).text, toupper((unsigned char)*label), label + 1);
    chart_latency(out, record, activity);
    fprintf(out,
            "<p class=\"faint\"><span class=\"key c%u\"></span>Number of calls, by how long each "
            "waited<br>",
            part_of(activity));
    fprintf(out, "%s slow: half under %s, 99%% under %s.<br>%s fast%s.",
            format_count(calls->slow_count).text, format_latency(calls_quantile(calls, 0.5)).text,
            format_latency(calls_quantile(calls, 0.99)).text,
            format_count(fast_calls(record, activity)).text,
            part_of(activity) == PART_READS ? ", among reads of all kinds" : "");
    fputs("</p>\n</figure>\n", out);
}

/* The meter times only the start of a listing. */
static bool has_histogram(const struct record *record, enum activity activity)
{
    return activity != ACT_LIST && record->calls[activity].slow_count;
}

static void put_histograms(FILE *out, const struct report *report)
{
    const struct record *record = report->record;
    bool any = false;
    for (enum activity activity = 0; activity < ACT_CALLS; activity++)
        any |= has_histogram(record, activity);
    if (!any)
        return;
    begin_run_section(out, report, "Latency of slow calls");
    fprintf(out,
            "<p class=\"faint\">A call is slow if it takes %s longer than copying its bytes would. "
            "Only those are drawn, on a log axis. Their time is added up over all threads."
            "</p>\n<div class=\"tiles\">\n",
            format_latency(SLOW_CALL / 1e6).text);
    for (enum activity activity = 0; activity < ACT_CALLS; activity++)
        if (has_histogram(record, activity))
            put_histogram(out, record, activity);
    fputs("</div>\n</section>\n", out);
}

static void put_dir(FILE *out, const struct dir *dir, double scale, double *drawn)
{
    html_put(out, "<tr><td class=\"path\">%s</td><td class=\"path\">%s</td><td>%s</td><td>",
             dir->location.path, dir->location.mount, dir->location.type);
    put_bar(out, dir->seconds, scale, drawn);
    html_put(out, "</td><td class=\"number\">%s</td></tr>\n",
             format_seconds(storage_seconds(dir->seconds)).text);
}

static void put_dirs(FILE *out, const struct report *report)
{
    const struct dir *dirs[COSTLIEST_DIRS];
    size_t count = costliest_dirs(report->record, dirs);
    if (!count)
        return;
    begin_run_section(out, report, "Costliest folders");
    fputs("<div class=\"card\">\n<table>\n<tr><th>folder</th><th>mount</th><th>type</th><th></th>"
          "<th class=\"number\">waited</th></tr>\n",
          out);
    double seconds[PART_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        put_dir(out, dirs[i], storage_seconds(dirs[0]->seconds), seconds);
    fputs("</table>\n", out);
    put_keys(out, seconds);
    fputs("</div>\n</section>\n", out);
}

static void put_notes(FILE *out, const struct report *report)
{
    if (!report->note_count)
        return;
    begin_section(out, "Notes");
    for (size_t i = 0; i < report->note_count; i++)
        html_put(out, "<p class=\"note\">%s</p>\n", report->notes[i]);
    fputs("</section>\n", out);
}

static void put_fact(FILE *out, const char *name, const char *value)
{
    if (*value)
        html_put(out, "<dt>%s</dt><dd>%s</dd>\n", name, value);
}

/* In UTC, since the reader will hold it against a server's logs. */
static void put_start(FILE *out, const struct record *record)
{
    time_t started = (time_t)record->started;
    struct tm date;
    char text[64];
    if (started > 0 && gmtime_r(&started, &date) && strftime(text, sizeof text, "%F %T UTC", &date))
        put_fact(out, record->mode == MODE_ATTACHED ? "Watched from" : "Started", text);
}

static void put_outcome(FILE *out, const struct record *record)
{
    static const char *const modes[] = {
        [MODE_WATCHED] = "not sped up",
        [MODE_SPED_UP] = "sped up by hither run",
        [MODE_ATTACHED] = "of a job that was already running",
    };
    fprintf(out, "<dt>Time</dt><dd>%s, %s", format_seconds(record->elapsed).text,
            modes[record->mode]);
    if (!record->finished)
        fputs("; the job had not ended", out);
    else if (record->exit_status >= 0)
        fprintf(out, "; exit status %d", record->exit_status);
    fputs("</dd>\n", out);
}

static void put_limits(FILE *out, const struct record *record)
{
    fputs("<dt>Limits</dt><dd>", out);
    if (record->cpu.allowed)
        fprintf(out, "%s CPU%s, ", format_count(record->cpu.allowed).text,
                record->cpu.allowed > 1 ? "s" : "");
    if (record->cpu.quota > 0)
        fprintf(out, "a CPU quota of %.4g, ", record->cpu.quota);
    else
        fputs("no CPU quota, ", out);
    if (record->memory.limit && record->memory.limit < INT64_MAX)
        fprintf(out, "%s of memory</dd>\n", format_size(record->memory.limit).text);
    else
        fputs("no memory limit</dd>\n", out);
}

static void put_facts(FILE *out, const struct report *report)
{
    const struct record *record = report->record;
    begin_run_section(out, report, "The job");
    fputs("<div class=\"card\">\n<dl>\n", out);
    if (*record->command)
        html_put(out, "<dt>Command</dt><dd class=\"path wide\">%s</dd>\n", record->command);
    put_fact(out, "Host", record->host);
    put_start(out, record);
    put_fact(out, "Kernel", record->kernel);
    put_outcome(out, record);
    put_fact(out, "CPU", record->cpu.model);
    put_limits(out, record);
    put_fact(out, "Job ID", record->job_id);
    fputs("</dl>\n</div>\n</section>\n", out);
}

void report_print_html(const struct report *report, FILE *out)
{
    html_begin(out, "hither why", report->verdict);
    put_bars(out, report);
    put_findings(out, report);
    put_runs(out, report);
    put_ranks(out, &report->record->ranks);
    put_timeline(out, report);
    put_histograms(out, report);
    put_dirs(out, report);
    put_notes(out, report);
    put_facts(out, report);
    html_end(out);
}
