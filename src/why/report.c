#include "why/report.h"

#include "util/quote.h"
#include "util/units.h"
#include "why/rules.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void append(char text[static REPORT_TEXT], const char *format, ...)
{
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    int more = vsnprintf(text + length, REPORT_TEXT - length, format, arguments);
    va_end(arguments);
    if (length + (size_t)more >= REPORT_TEXT) { /* cut between UTF-8 characters */
        for (length = REPORT_TEXT - sizeof "..."; (text[length] & 0xc0) == 0x80;)
            length--;
        memcpy(text + length, "...", sizeof "...");
    }
}

struct finding *finding_named(struct report *report, const char *cause)
{
    for (size_t i = 0; i < report->finding_count; i++)
        if (strcmp(report->findings[i].cause, cause) == 0)
            return &report->findings[i];
    return NULL;
}

struct finding *finding_add(struct report *report, const char *cause, double seconds,
                            const char *summary)
{
    struct finding *known = finding_named(report, cause);
    /* There are fewer causes than REPORT_FINDINGS, so there is always room. */
    struct finding *finding = known ? known : &report->findings[report->finding_count++];
    if (!known)
        *finding = (struct finding){.cause = cause};
    else if (*finding->evidence)
        append(finding->evidence, " ");
    if (seconds >= finding->seconds)
        finding->summary = summary;
    finding->seconds += seconds;
    return finding;
}

void finding_locate_storage(struct finding *finding, const struct record *record)
{
    double weights[ACT_COUNT] = {0};
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        weights[kind] = 1;
    (void)dirs_blame(record, weights, &finding->location);
}

void finding_rerun(struct finding *finding, const char *prefix, const char *command)
{
    enum { LONGEST = 300 };
    /* A command that has been cut, or escaped to be shown, would not run as it did. */
    struct shown shown = show(command);
    size_t length = strlen(command);
    bool can_show = length && length <= LONGEST && strcmp(shown.text, command) == 0;
    bool is_cut = length >= sizeof "..." && strcmp(command + length - strlen("..."), "...") == 0;
    *finding->command = '\0';
    append(finding->command, "%s ", prefix);
    finding->job_at = strlen(finding->command);
    finding->job = !can_show && length && !is_cut ? command : NULL;
    append(finding->command, "%s", can_show ? shown.text : "COMMAND");
}

/* Each NAME=VALUE is in quotes, as quote_word leaves it. */
const char *command_without_env(const struct record *record)
{
    const char *rest = record->command;
    if (!starts_with(rest, "env "))
        return rest;
    for (rest += strlen("env ");;) {
        const char *end = *rest == '\'' ? strstr(rest, "' ") : NULL;
        if (!end || !memchr(rest, '=', (size_t)(end - rest)))
            return *rest == '-' ? record->command : rest;
        rest = end + strlen("' ");
    }
}

/* If the command sets that variable itself, the new value must come after its own. */
void finding_rerun_with(struct finding *finding, const char *assignment,
                        const struct record *record)
{
    char prefix[REPORT_TEXT] = "";
    const char *rest = command_without_env(record);
    size_t length = (size_t)(rest - record->command);
    if (!memmem(record->command, length, assignment, strcspn(assignment, "=") + 1)) {
        finding_rerun(finding, assignment, record->command);
        return;
    }
    append(prefix, "%.*s%s", (int)length, record->command, assignment);
    finding_rerun(finding, show(prefix).text, rest);
}

void finding_suggest_probe(struct finding *finding)
{
    if (*finding->location.path && !*finding->command)
        append(finding->command, "hither probe %s", show_word(finding->location.path).text);
}

static int by_seconds(const void *left, const void *right)
{
    const struct finding *a = left;
    const struct finding *b = right;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

void findings_rank(struct report *report, double least)
{
    qsort(report->findings, report->finding_count, sizeof *report->findings, by_seconds);
    while (report->finding_count && report->findings[report->finding_count - 1].seconds < least)
        report->finding_count--;
}

char *report_note(struct report *report)
{
    report->note_count += report->note_count < REPORT_NOTES;
    *report->notes[report->note_count - 1] = '\0';
    return report->notes[report->note_count - 1];
}

double ratio(double part, double all)
{
    return all > 1e-12 ? part / all : 0;
}

int percent(double part, double all)
{
    return (int)lround(100 * fmax(0, fmin(1, ratio(part, all))));
}

uint64_t as_count(double number)
{
    return (uint64_t)(fmax(0, fmin(1e18, number)) + 0.5);
}

/* A job is healthy unless one cause takes `least_share` of its time, or all waits for storage twice
 * that. If it is not, causes down to `listed_share` and `least_seconds` are listed. */
static const double least_share = 0.1, listed_share = 0.05, least_seconds = 0.1;

static void write_healthy_verdict(const struct record *record, struct report *report)
{
    const double *seconds = record->seconds;
    struct quantity elapsed = format_seconds(record->elapsed);
    bool is_hidden = !record->stopped && seconds[ACT_HIDDEN] > record->elapsed * least_share;
    if (!is_hidden)
        name_subject(record, report->verdict);
    if (record->stopped)
        append(report->verdict, " is stopped by a signal, and stays so until it gets SIGCONT.");
    else if (is_hidden)
        append(report->verdict,
               "No cause was found, but the kernel hid what this job waited for in %d%% of %s.",
               percent(seconds[ACT_HIDDEN], record->elapsed), elapsed.text);
    else if (record->elapsed < 2 * least_seconds)
        append(report->verdict, " took only %s, which is too short to have a cause.", elapsed.text);
    else if (seconds[ACT_CPU_WAIT] > record->elapsed * 2 * least_share)
        append(report->verdict,
               " is healthy: it spent %d%% of %s computing, and %d%% in short waits "
               "for a CPU that have no one cause.",
               percent(seconds[ACT_COMPUTE], record->elapsed), elapsed.text,
               percent(seconds[ACT_CPU_WAIT], record->elapsed));
    else if (seconds[ACT_COMPUTE] >= seconds[ACT_OTHER])
        append(report->verdict, " is healthy: it spent %d%% of %s computing.",
               percent(seconds[ACT_COMPUTE], record->elapsed), elapsed.text);
    else
        append(report->verdict,
               " is healthy as far as storage, CPUs and memory go: %d%% of %s went to waits "
               "of its own (sleep, pipes, the network, a GPU).",
               percent(seconds[ACT_OTHER], record->elapsed), elapsed.text);
}

/* A finding can span several parts of the bar, which the reader could not tell from its share. */
static void name_parts(const struct finding *finding, double elapsed, char *verdict)
{
    unsigned count = 0;
    char text[REPORT_TEXT] = "";
    for (enum part part = 0; part < PART_COUNT; part++)
        if (percent(finding->parts[part], elapsed) >= 2)
            append(text, "%s%s %d%%", count++ ? ", " : "", part_label(part),
                   percent(finding->parts[part], elapsed));
    if (count > 1)
        append(verdict, " (%s)", text);
}

static void write_verdict(const struct record *record, struct report *report)
{
    const struct finding *first = report->findings;
    if (!report->finding_count) {
        write_healthy_verdict(record, report);
        return;
    }
    name_subject(record, report->verdict);
    append(report->verdict, " lost %d%% of %s to %s", percent(first->seconds, record->elapsed),
           format_seconds(record->elapsed).text, first->summary);
    name_parts(first, record->elapsed, report->verdict);
    if (report->finding_count > 1 && first[1].seconds > record->elapsed * 2 * least_share)
        append(report->verdict, ", and %d%% to %s", percent(first[1].seconds, record->elapsed),
               first[1].summary);
    append(report->verdict, ".");
}

static void note_limits(const struct record *record, struct report *report)
{
    if (!record->finished)
        append(report_note(report),
               "The record ends after %s: the job was still running, or hither "
               "was killed with it.",
               format_seconds(record->elapsed).text);
    else if (record->exit_status > 0)
        append(report_note(report), "The job failed, with status %d.", record->exit_status);
    if (record->blind)
        append(report_note(report),
               "The kernel would not show the job's system calls (another user's process, or "
               "kernel.yama.ptrace_scope), so the kinds of waiting are %s.%s",
               record->metered ? "from the library's timings alone" : "guesses",
               record->mode == MODE_ATTACHED ? " 'hither why -- COMMAND' sees more." : "");
    else if (!record->metered && report->finding_count && record->mode == MODE_ATTACHED)
        append(report_note(report),
               "Calls are not counted or timed in a job that is already running.");
    if (report->finding_count && is_mostly_unreachable(record))
        append(report_note(report),
               "The program that waits is static, or drops LD_PRELOAD. So its calls "
               "are not timed, and hither run cannot speed it up.");
}

/* Notes the ways in which a job that mostly computes can still waste its time. */
static void note_waste(const struct record *record, struct report *report)
{
    enum { SMALL_CALL = 256, MANY_CALLS = 100000, MANY_CPUS = 4 };
    const struct record_cpu *cpu = &record->cpu;
    double calls =
        (double)record->calls[ACT_READ_SMALL].count + (double)record->calls[ACT_WRITE].count;
    double size =
        ratio((double)record->work.read_bytes + (double)record->work.written_bytes, calls);
    if (record->seconds[ACT_COMPUTE] < record->elapsed / 2 || record->elapsed < 5 * least_seconds)
        return;
    if (calls > MANY_CALLS && size < SMALL_CALL && cpu->system > cpu->user / 2)
        append(report_note(report),
               "%d%% of the computing is the kernel's, for %s reads and writes of %s each. "
               "A buffer would save most of that.",
               percent(cpu->system, cpu->user + cpu->system), format_count(as_count(calls)).text,
               format_size(as_count(size)).text);
    if (cpu->allowed >= MANY_CPUS && cpu->quota <= 0 && cpu->runnable < 1.5)
        append(report_note(report),
               "It computes on one thread at a time, though it may use %s CPUs.",
               format_count(cpu->allowed).text);
}

void report_on_run(const struct record *record, struct report *out)
{
    memset(out, 0, sizeof *out);
    out->record = record;
    rules_of_pool(record, out);
    rules_of_cpu(record, out);
    findings_rank(out, fmax(least_seconds, record->elapsed * listed_share));
    if (out->findings[0].seconds < record->elapsed * least_share &&
        storage_seconds(record->seconds) < record->elapsed * 2 * least_share)
        out->finding_count = 0;
    if (out->finding_count)
        out->predicted = estimate_run(record).seconds;
    write_verdict(record, out);
    rules_of_ranks(record, out);
    note_limits(record, out);
    rules_conclude(record, out);
    note_waste(record, out);
}
