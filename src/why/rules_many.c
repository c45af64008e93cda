/* The rules on many runs: which of them lag, and whether they slow each other down. */
#include "why/rules.h"

#include "sys/numbers.h"
#include "util/array.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "util/units.h"
#include "why/record_file.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Two groups of runs differ if one has `clearly` times the concurrency, or the latency. */
static const double clearly = 1.5, least_share = 0.1;

/* What is kept of each record. */
struct run_figures {
    char *file;
    uint64_t host; /* a hash */
    double started, elapsed;
    double storage, latency; /* seconds of waiting for storage: in all, and for one request */
    double contended;        /* seconds of waiting for CPUs that others had */
    bool failed;
    bool queued;        /* its own latencies show a queue */
    double concurrency; /* how many runs were under way meanwhile, on average and itself included */
};

/* The start or the end of a run. */
struct edge {
    double time;
    struct run_figures *run;
    int step; /* 1 at its start, -1 at its end */
};

/* The averages of some runs. */
struct group {
    double concurrency, latency, storage, contended, queued;
};

/* Fills in all but `file`. */
static void take_figures(const struct record *record, struct run_figures *out)
{
    double waits = (double)record->work.major_faults;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++)
        waits +=
            (double)(record->metered ? record->calls[kind].slow_count : record->calls[kind].count);
    *out = (struct run_figures){
        .host = hash_text(record->host, strlen(record->host)),
        .started = record->started,
        .elapsed = record->elapsed,
        .storage = storage_seconds(record->seconds),
        .latency = ratio(storage_seconds(record->thread_seconds), waits),
        .contended = contention_seconds(record),
        .failed = record->exit_status > 0,
        .queued = queueing_in(record).share > 0,
    };
}

static int order(double a, double b)
{
    return (a > b) - (a < b);
}

static int by_time(const void *a, const void *b)
{
    return order(((const struct edge *)a)->time, ((const struct edge *)b)->time);
}

static int by_concurrency(const void *a, const void *b)
{
    return order(((const struct run_figures *)a)->concurrency,
                 ((const struct run_figures *)b)->concurrency);
}

static int by_host(const void *left, const void *right)
{
    const struct run_figures *a = left;
    const struct run_figures *b = right;
    return (a->host > b->host) - (a->host < b->host);
}

/* Sets the concurrency of each run, in one sweep that integrates the number of runs over time. */
static void measure_concurrency(struct run_figures *runs, size_t count)
{
    AUTO_FREE struct edge *edges = calloc(2 * count, sizeof *edges);
    for (size_t i = 0; i < count; i++)
        runs[i].concurrency = edges ? 0 : 1;
    if (!edges)
        return;
    for (size_t i = 0; i < count; i++) {
        edges[2 * i] = (struct edge){runs[i].started, &runs[i], 1};
        edges[2 * i + 1] = (struct edge){runs[i].started + runs[i].elapsed, &runs[i], -1};
    }
    qsort(edges, 2 * count, sizeof *edges, by_time);
    double area = 0;
    double running = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        area += i ? running * (edges[i].time - edges[i - 1].time) : 0;
        running += edges[i].step;
        edges[i].run->concurrency -= edges[i].step * area;
    }
    for (size_t i = 0; i < count; i++)
        runs[i].concurrency = fmax(1, ratio(runs[i].concurrency, runs[i].elapsed));
}

static struct group average(const struct run_figures *runs, size_t count)
{
    struct group sum = {0};
    for (const struct run_figures *run = runs; run < runs + count; run++) {
        sum.concurrency += run->concurrency / (double)count;
        sum.latency += run->latency / (double)count;
        sum.storage += ratio(run->storage, run->elapsed) / (double)count;
        sum.contended += ratio(run->contended, run->elapsed) / (double)count;
        sum.queued += run->queued / (double)count;
    }
    return sum;
}

/* Adds a finding whose evidence is the report's `interference`. If the slowest run alone gave one
 * with this cause, its texts are replaced. */
static struct finding *blame_interference(struct report *report, const char *cause, double seconds,
                                          const char *summary)
{
    struct finding *finding = finding_add(report, cause, 0, summary);
    finding->seconds = fmax(finding->seconds, seconds);
    *finding->advice = *finding->command = '\0';
    finding->job = NULL;
    memcpy(finding->evidence, report->interference, REPORT_TEXT);
    return finding;
}

/* Whether the runs that shared a node waited for CPUs. If so, it adds the finding. */
static bool interfere_on_cpus(struct run_figures *runs, size_t count, struct report *report)
{
    qsort(runs, count, sizeof *runs, by_host);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && runs[end].host == runs[first].host)
            end++;
        measure_concurrency(runs + first, end - first);
    }
    qsort(runs, count, sizeof *runs, by_concurrency);
    size_t alone = 0;
    while (alone < count && runs[alone].concurrency < clearly)
        alone++;
    struct group shared = average(runs + alone, count - alone);
    if (shared.contended < fmax(2 * least_share, clearly * average(runs, alone).contended))
        return false;
    append(report->interference,
           "The jobs slow each other down: with %.0f on a node, they waited %d%% of their time for "
           "a CPU.",
           shared.concurrency, percent(shared.contended, 1));
    struct finding *finding = blame_interference(
        report, "cpu-contention", contention_seconds(report->record), "sharing CPUs");
    append(finding->advice,
           "Ask for as many CPUs as each job uses, as with Slurm's --cpus-per-task=%.0f.",
           fmax(1, fmin(4096, report->record->cpu.runnable)));
    return true;
}

static void blame_storage(struct report *report, double share)
{
    struct finding *finding = blame_interference(report, "storage-saturated",
                                                 storage_seconds(report->record->seconds) * share,
                                                 "queueing for storage");
    finding_locate_storage(finding, report->record);
    append(finding->advice,
           "Run fewer at once, as %%4 does in Slurm's --array=1-100%%4, or let them "
           "make fewer requests.");
    if (estimate_run(report->record).gains)
        finding_rerun(finding, "hither run --", report->record->command);
    finding_suggest_probe(finding);
}

/* Whether the jobs slowed each other down, by comparing the runs that had the least concurrency
 * with those that had clearly more. It sets the report's `interference`, adds a finding if they
 * did, and reorders `runs`. */
static bool interfere(struct run_figures *runs, size_t count, struct report *report)
{
    measure_concurrency(runs, count);
    qsort(runs, count, sizeof *runs, by_concurrency);
    size_t few = 1;
    while (few < count && runs[few].concurrency < runs[0].concurrency * clearly)
        few++;
    size_t most = count - few < count / 2 ? count - few : count / 2;
    struct group calm = average(runs, few);
    struct group busy = most ? average(runs + count - most, most) : calm;
    if (busy.concurrency < clearly) {
        append(report->interference,
               "The jobs hardly overlapped, so did not slow each other down.");
        return false;
    }
    if (busy.storage > least_share && busy.latency > calm.latency * clearly) {
        append(
            report->interference,
            "The jobs slow each other down: a request took %s with %.0f running, and %s with %.0f.",
            format_latency(calm.latency).text, calm.concurrency, format_latency(busy.latency).text,
            busy.concurrency);
        blame_storage(report, 1 - calm.latency / busy.latency);
        return true;
    }
    if (busy.storage > least_share && busy.queued > 0.5) {
        append(
            report->interference,
            "The jobs probably slow each other down: %.0f ran at once, and their requests queued.",
            busy.concurrency);
        blame_storage(report, queueing_in(report->record).share);
        return true;
    }
    if (interfere_on_cpus(runs, count, report))
        return true;
    if (most || busy.storage <= least_share)
        append(report->interference, "The jobs did not slow each other down, with %.0f at once.",
               busy.concurrency);
    else
        append(report->interference,
               "All ran with about %.0f at once. Record one alone to see if they slow each other.",
               busy.concurrency);
    return false;
}

/* A straggler takes this many times the median, and at least this many seconds more. */
static const double lagging = 1.5, least_lag = 0.2;

enum { NAMED_FAILURES = 3 };

struct run_set {
    struct run_figures *runs;
    size_t count, capacity;
    size_t unfinished, unusable;
    char first_problem[REPORT_TEXT];
    struct record median, slowest, other;
    struct report scratch;
    struct task tasks[REPORT_TASKS];
};

struct run_set *run_set_create(void)
{
    return calloc(1, sizeof(struct run_set));
}

void run_set_free(struct run_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->runs[i].file);
    free(set->runs);
    free(set);
}

static int add_file(struct run_set *set, const char *file)
{
    int error = record_load(file, &set->other);
    if (error)
        return error;
    if (!ARRAY_RESERVE(set->runs, set->capacity, set->count + 1))
        return -ENOMEM;
    take_figures(&set->other, &set->runs[set->count]);
    if (!(set->runs[set->count].file = strdup(file)))
        return -ENOMEM;
    set->count++;
    set->unfinished += !set->other.finished;
    return 0;
}

int run_set_add(struct run_set *set, const char *path)
{
    struct stat st;
    if (stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
        return add_file(set, path);
    AUTO_CLOSEDIR DIR *entries = opendir(path);
    if (!entries)
        return -errno;
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    int error = 0;
    for (const struct dirent *entry; error != -ENOMEM && (entry = readdir(entries));) {
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s%s%s", path, slash, entry->d_name);
        error = *entry->d_name == '.' ? 0 : add_file(set, file);
        /* Logs and scripts often lie beside records, and are not worth a note. */
        if (error && error != RECORD_FOREIGN && (error != RECORD_TOO_LARGE || record_is_at(file)) &&
            !set->unusable++)
            append(set->first_problem, "%s: %s", show(file).text, record_error_text(error));
    }
    return error == -ENOMEM ? error : 0;
}

static int by_elapsed(const void *left, const void *right)
{
    const struct run_figures *a = left;
    const struct run_figures *b = right;
    int sign = order(a->elapsed, b->elapsed);
    return sign ? sign : strcmp(a->file, b->file);
}

bool run_lags(double elapsed, double median)
{
    return elapsed > median * lagging && elapsed > median + least_lag;
}

/* Lists the slowest of the stragglers, and returns how many there are in all. */
static size_t find_stragglers(struct run_set *set, struct report *report)
{
    size_t count = 0;
    for (const struct run_figures *run = set->runs + set->count - 1;
         run_lags(run->elapsed, report->median); run--) {
        count++;
        if (report->straggler_count == REPORT_STRAGGLERS || record_load(run->file, &set->other))
            continue;
        struct straggler *listed = &report->stragglers[report->straggler_count++];
        report_on_pair(&set->median, &set->other, &set->scratch);
        snprintf(listed->file, sizeof listed->file, "%s", run->file);
        memcpy(listed->host, set->other.host, sizeof listed->host);
        listed->elapsed = run->elapsed;
        listed->cause = set->scratch.finding_count ? set->scratch.findings[0].cause : NULL;
    }
    return count;
}

/* Lists the runs, slowest first, each with its own first finding. */
static void list_tasks(struct run_set *set, struct report *report)
{
    report->tasks = set->tasks;
    for (size_t i = set->count; i-- > 0 && report->task_count < REPORT_TASKS;) {
        const struct record *record = &set->other;
        if (record_load(set->runs[i].file, &set->other))
            continue;
        struct task *task = &set->tasks[report->task_count++];
        report_on_run(record, &set->scratch);
        *task = (struct task){.file = set->runs[i].file,
                              .elapsed = record->elapsed,
                              .lags = run_lags(record->elapsed, report->median),
                              .cause =
                                  set->scratch.finding_count ? set->scratch.findings->cause : NULL};
        memcpy(task->host, record->host, sizeof task->host);
        memcpy(task->seconds, record->seconds, sizeof task->seconds);
    }
}

static void write_verdict(size_t stragglers, bool interfering, struct report *report)
{
    const struct finding *first = report->finding_count ? report->findings : NULL;
    char *verdict = report->verdict;
    *verdict = '\0';
    append(verdict, "Of %s runs, ", format_count(report->run_count).text);
    if (stragglers)
        append(verdict, "%s took far longer than the median of %s", format_count(stragglers).text,
               format_seconds(report->median).text);
    else
        append(verdict, "none lags behind the median of %s", format_seconds(report->median).text);
    if (interfering)
        append(verdict, ", %s they slow each other down.", stragglers ? "and" : "but");
    else if (first && stragglers)
        append(verdict, "; the slowest because %s.", first->summary);
    else if (first)
        append(verdict, "; the slowest lost %d%% to %s.", percent(first->seconds, report->slowest),
               first->summary);
    else
        append(verdict, stragglers ? "." : ", and the slowest is healthy.");
}

/* A run that failed says nothing about how long the work takes. */
static void drop_failed(struct run_set *set, char note[static REPORT_TEXT])
{
    size_t failed = 0;
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++)
        failed += set->runs[i].failed;
    if (failed == set->count && failed > 1)
        append(note, "All the jobs failed.");
    if (failed == set->count || !failed)
        return;
    append(note, "%s of the jobs failed, and %s left out:", format_count(failed).text,
           failed == 1 ? "is" : "are");
    for (size_t i = 0; i < set->count; i++) {
        struct run_figures run = set->runs[i];
        if (run.failed && i - kept < NAMED_FAILURES)
            append(note, " %s", show(run.file).text);
        if (run.failed)
            free(run.file);
        else
            set->runs[kept++] = run;
    }
    append(note, failed > NAMED_FAILURES ? " and others." : ".");
    set->count = kept;
}

int report_on_many(struct run_set *set, struct report *out)
{
    if (!set->count)
        return -ENOENT;
    qsort(set->runs, set->count, sizeof *set->runs, by_elapsed);
    char failures[REPORT_TEXT] = "";
    drop_failed(set, failures);
    const struct run_figures *median = &set->runs[(set->count - 1) / 2];
    const struct run_figures *slowest = &set->runs[set->count - 1];
    int error = record_load(median->file, &set->median);
    if (!error)
        error = record_load(slowest->file, &set->slowest);
    if (error)
        return error;
    if (run_lags(slowest->elapsed, median->elapsed))
        report_on_pair(&set->median, &set->slowest, out);
    else
        report_on_run(&set->slowest, out);
    if (set->count > 1) {
        out->baseline = &set->median;
        out->run_count = set->count;
        out->fastest = set->runs[0].elapsed;
        out->median = median->elapsed;
        out->slowest = slowest->elapsed;
        size_t stragglers = find_stragglers(set, out);
        list_tasks(set, out);
        bool interfering = interfere(set->runs, set->count, out);
        findings_rank(out, least_lag / 4);
        write_verdict(stragglers, interfering, out);
    }
    if (*failures)
        append(report_note(out), "%s", failures);
    if (set->unfinished && set->count > 1)
        append(report_note(out), "%s of the records are of jobs that had not ended.",
               format_count(set->unfinished).text);
    if (set->unusable)
        append(report_note(out), "%s of the files could not be used, such as %s.",
               format_count(set->unusable).text, set->first_problem);
    return 0;
}
