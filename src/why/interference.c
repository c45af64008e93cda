#include "why/interference.h"

#include "shm/shm.h"
#include "util/units.h"
#include "why/queueing.h"
#include "why/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Two groups of runs differ if one has this many times the company, or the latency. */
static const double clearly = 1.5, least_share = 0.1;

struct edge {
    double time;
    struct digest *run;
    int step; /* 1 at its start, -1 at its end */
};

/* The averages of some runs. */
struct group {
    double company, latency, stored, contended, queued;
};

void digest_record(const struct record *record, struct digest *out)
{
    double waits = (double)record->work.major_faults;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++)
        waits +=
            (double)(record->metered ? record->calls[kind].slow_count : record->calls[kind].count);
    *out = (struct digest){
        .host = hash_text(record->host, strlen(record->host)),
        .started = record->started,
        .elapsed = record->elapsed,
        .stored = storage_seconds(record->seconds),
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

static int by_company(const void *a, const void *b)
{
    return order(((const struct digest *)a)->company, ((const struct digest *)b)->company);
}

static int by_host(const void *left, const void *right)
{
    const struct digest *a = left;
    const struct digest *b = right;
    return (a->host > b->host) - (a->host < b->host);
}

/* One sweep, which integrates the number of runs over time. */
static void measure_company(struct digest *runs, size_t count)
{
    struct edge *edges = calloc(2 * count, sizeof *edges);
    for (size_t i = 0; i < count; i++) {
        runs[i].company = 0;
        for (size_t end = 0; edges && end < 2; end++)
            edges[2 * i + end] = (struct edge){runs[i].started + (end ? runs[i].elapsed : 0),
                                               &runs[i], end ? -1 : 1};
    }
    if (edges)
        qsort(edges, 2 * count, sizeof *edges, by_time);
    double area = 0;
    double running = 0;
    for (size_t i = 0; edges && i < 2 * count; i++) {
        area += i ? running * (edges[i].time - edges[i - 1].time) : 0;
        running += edges[i].step;
        edges[i].run->company -= edges[i].step * area;
    }
    for (size_t i = 0; i < count; i++)
        runs[i].company = fmax(1, ratio(runs[i].company, runs[i].elapsed));
    free(edges);
}

static struct group average(const struct digest *runs, size_t count)
{
    struct group sum = {0};
    for (const struct digest *run = runs; run < runs + count; run++) {
        sum.company += run->company / (double)count;
        sum.latency += run->latency / (double)count;
        sum.stored += ratio(run->stored, run->elapsed) / (double)count;
        sum.contended += ratio(run->contended, run->elapsed) / (double)count;
        sum.queued += run->queued / (double)count;
    }
    return sum;
}

static bool on_cpus(struct digest *runs, size_t count, struct report *report)
{
    qsort(runs, count, sizeof *runs, by_host);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && runs[end].host == runs[first].host)
            end++;
        measure_company(runs + first, end - first);
    }
    qsort(runs, count, sizeof *runs, by_company);
    size_t alone = 0;
    while (alone < count && runs[alone].company < clearly)
        alone++;
    struct group shared = average(runs + alone, count - alone);
    if (shared.contended < fmax(2 * least_share, clearly * average(runs, alone).contended))
        return false;
    tell(report->interference,
         "The jobs slow each other down: with %.0f on a node, they waited %d%% of their time for "
         "a CPU.",
         shared.company, percent(shared.contended, 1));
    struct finding *finding = finding_add(report, "cpu-contention", 0, "sharing CPUs");
    finding->seconds = fmax(contention_seconds(report->record), finding->seconds);
    *finding->evidence = *finding->advice = *finding->command = '\0';
    tell(finding->evidence, "%s", report->interference);
    tell(finding->advice, "Ask for as many CPUs as each job uses.");
    tell(finding->command, "sbatch --cpus-per-task=%.0f SCRIPT",
         fmax(1, fmin(4096, report->record->cpu.runnable)));
    return true;
}

static void blame_storage(struct report *report, double share)
{
    struct finding *finding = finding_add(report, "storage-saturated", 0, "queueing for storage");
    finding->seconds = fmax(finding->seconds, storage_seconds(report->record->seconds) * share);
    *finding->evidence = *finding->advice = *finding->command = '\0';
    finding_place_storage(finding, report->record);
    tell(finding->evidence, "%s", report->interference);
    tell(finding->advice, "Run fewer at once, or let them make fewer requests.");
    if (predict_sped_up(report->record) > 0)
        finding_rerun(finding, report->record, "hither run --");
    else
        tell(finding->command, "scontrol update job JOB ArrayTaskThrottle=4");
}

/* Compares the runs that had the least company with those that had clearly more. */
bool interference_report(struct digest *runs, size_t count, struct report *report)
{
    measure_company(runs, count);
    qsort(runs, count, sizeof *runs, by_company);
    size_t few = 1;
    while (few < count && runs[few].company < runs[0].company * clearly)
        few++;
    size_t most = count - few < count / 2 ? count - few : count / 2;
    struct group calm = average(runs, few);
    struct group busy = most ? average(runs + count - most, most) : calm;
    if (busy.company < clearly) {
        tell(report->interference, "The jobs hardly overlapped, so did not slow each other down.");
        return false;
    }
    if (busy.stored > least_share && busy.latency > calm.latency * clearly) {
        tell(
            report->interference,
            "The jobs slow each other down: a request took %s with %.0f running, and %s with %.0f.",
            format_latency(calm.latency).text, calm.company, format_latency(busy.latency).text,
            busy.company);
        blame_storage(report, 1 - calm.latency / busy.latency);
        return true;
    }
    if (busy.stored > least_share && busy.queued > 0.5) {
        tell(report->interference,
             "The jobs probably slow each other down: %.0f ran at once, and their requests queued.",
             busy.company);
        blame_storage(report, queueing_in(report->record).share);
        return true;
    }
    if (on_cpus(runs, count, report))
        return true;
    if (most || busy.stored <= least_share)
        tell(report->interference, "The jobs did not slow each other down, with %.0f at once.",
             busy.company);
    else
        tell(report->interference,
             "All ran with about %.0f at once. Record one alone to see if they slow each other.",
             busy.company);
    return false;
}
