/* The report on one run. */
#include "util/units.h"
#include "why/rules.h"

#include <math.h>
#include <string.h>

/* A job is healthy unless one cause takes this share of it, or all waits for storage twice that.
 * Lesser causes are then listed too. */
static const double least_share = 0.1, listed_share = 0.05, least_seconds = 0.1;

static void tell_healthy(const struct record *record, struct report *report)
{
    const double *seconds = record->seconds;
    struct quantity elapsed = format_seconds(record->elapsed);
    if (record->stopped)
        tell(report->verdict,
             "This job is stopped by a signal, and stays so until it gets SIGCONT.");
    else if (seconds[ACT_HIDDEN] > record->elapsed * least_share)
        tell(report->verdict,
             "No cause was found, but the kernel hid what this job waited for in %d%% of %s.",
             percent(seconds[ACT_HIDDEN], record->elapsed), elapsed.text);
    else if (record->elapsed < 2 * least_seconds)
        tell(report->verdict, "This job took only %s, which is too short to have a cause.",
             elapsed.text);
    else if (seconds[ACT_CPU_WAIT] > record->elapsed * 2 * least_share)
        tell(report->verdict,
             "This job is healthy: it spent %d%% of %s computing, and %d%% in short waits "
             "for a CPU that have no one cause.",
             percent(seconds[ACT_COMPUTE], record->elapsed), elapsed.text,
             percent(seconds[ACT_CPU_WAIT], record->elapsed));
    else if (seconds[ACT_COMPUTE] >= seconds[ACT_OTHER])
        tell(report->verdict, "This job is healthy: it spent %d%% of %s computing.",
             percent(seconds[ACT_COMPUTE], record->elapsed), elapsed.text);
    else
        tell(report->verdict,
             "This job is healthy as far as storage, CPUs and memory go: %d%% of %s went to waits "
             "of its own (sleep, pipes, the network, a GPU).",
             percent(seconds[ACT_OTHER], record->elapsed), elapsed.text);
}

static void tell_verdict(const struct record *record, struct report *report)
{
    const struct finding *first = report->findings;
    if (!report->finding_count) {
        tell_healthy(record, report);
        return;
    }
    tell(report->verdict, "This job lost %d%% of %s to %s",
         percent(first->seconds, record->elapsed), format_seconds(record->elapsed).text,
         first->summary);
    if (report->finding_count > 1 && first[1].seconds > record->elapsed * 2 * least_share)
        tell(report->verdict, ", and %d%% to %s", percent(first[1].seconds, record->elapsed),
             first[1].summary);
    tell(report->verdict, ".");
}

static void note_limits(const struct record *record, struct report *report)
{
    if (!record->finished)
        tell(report_note(report),
             "The record ends after %s: the job was still running, or hither "
             "was killed with it.",
             format_seconds(record->elapsed).text);
    else if (record->exit_status > 0)
        tell(report_note(report), "The job failed, with status %d.", record->exit_status);
    if (record->blind)
        tell(report_note(report),
             "The kernel would not show the job's system calls (another user's process, or "
             "kernel.yama.ptrace_scope), so the kinds of waiting are %s.%s",
             record->metered ? "from the library's timings alone" : "guesses",
             record->mode == MODE_ATTACHED ? " 'hither why -- COMMAND' sees more." : "");
    else if (!record->metered && report->finding_count && record->mode == MODE_ATTACHED)
        tell(report_note(report),
             "Calls are not counted or timed in a job that is already running.");
    if (report->finding_count && is_mostly_unreachable(record))
        tell(report_note(report),
             "The program that waits is static, or drops LD_PRELOAD. So its calls "
             "are not timed, and hither run cannot speed it up.");
}

/* Computing can be wasteful too. */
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
        tell(report_note(report),
             "%d%% of the computing is the kernel's, for %s reads and writes of %s each. "
             "A buffer would save most of that.",
             percent(cpu->system, cpu->user + cpu->system), format_count(whole(calls)).text,
             format_size(whole(size)).text);
    if (cpu->allowed >= MANY_CPUS && cpu->quota <= 0 && cpu->runnable < 1.5)
        tell(report_note(report), "It computes on one thread at a time, though it may use %s CPUs.",
             format_count(cpu->allowed).text);
}

void report_on_run(const struct record *record, struct report *out)
{
    memset(out, 0, sizeof *out);
    out->record = record;
    out->predicted = predict_sped_up(record);
    rules_of_storage(record, out);
    rules_of_cpu(record, out);
    findings_rank(out, fmax(least_seconds, record->elapsed * listed_share));
    if (out->findings[0].seconds < record->elapsed * least_share &&
        storage_seconds(record->seconds) < record->elapsed * 2 * least_share)
        out->finding_count = 0;
    if (!out->finding_count)
        out->predicted = 0;
    tell_verdict(record, out);
    note_limits(record, out);
    note_waste(record, out);
}
