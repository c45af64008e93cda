#include "why/sampler.h"

#include "node/kernel.h"
#include "util/clock.h"
#include "why/dirs.h"
#include "why/ledger.h"
#include "why/loaded.h"
#include "why/surroundings.h"
#include "why/waits.h"

#include <math.h>
#include <stdlib.h>

/* Seconds between looks. They grow with the run, and so that looking takes a hundredth of a CPU. */
static const double least_pause = 0.003, long_pause = 0.05, looks_wanted = 2000, restraint = 100;

/* Seconds between the rounds that read totals and search the node, and between visits to one
 * process's libraries. Both start short, for the sake of short jobs. */
static const double first_round = 0.02, long_round = 0.25, long_visit = 10, ageing = 0.25;

/* How far back "lately" reaches, in seconds. */
static const double memory = 0.3;

struct sampler {
    struct record record;
    struct ledger ledger;
    struct tree tree;
    struct lookout lookout;
    struct footprint footprint;
    struct surroundings around;
    struct setting_weights weights;

    double began, looked_at, round_at;
    double look_cost, search_cost, searched_at;
    double waiter_sum, waiter_counts;
    double stored_before; /* seconds of waiting for storage at the last search */
    uint64_t looks;
    unsigned seed;
};

struct sampler *sampler_create(const struct sampler_plan *plan)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    struct places *places = sampler ? places_create() : NULL;
    if (!places) {
        free(sampler);
        return NULL;
    }
    record_copy(&sampler->record, plan->record);
    sampler->tree = plan->tree;
    sampler->began = sampler->looked_at = plan->began;
    sampler->lookout =
        (struct lookout){&sampler->tree, places, &sampler->footprint, plan->meter, false};
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    places_free(sampler->lookout.places);
    tree_clear(&sampler->tree);
    free(sampler);
}

/* What a job did before it was joined is not counted. */
static bool has_a_past(const struct sampler *sampler, const struct thread *thread)
{
    return thread->is_new && sampler->record.mode == MODE_ATTACHED && sampler->looks == 0;
}

static uint64_t growth(uint64_t *total, uint64_t now)
{
    uint64_t grown = now > *total ? now - *total : 0;
    *total += grown;
    return grown;
}

static void read_totals(struct sampler *sampler, struct thread *thread)
{
    char text[256];
    struct task_stat stat;
    struct thread_totals *totals = &thread->totals;
    if (kernel_task_stat(thread->pid, thread->tid, &stat) < 0)
        return;
    (void)kernel_read(text, sizeof text, "/proc/%d/task/%d/io", thread->pid, thread->tid);
    struct thread_totals grown = {
        fmax(0, stat.user - totals->user),
        fmax(0, stat.system - totals->system),
        growth(&totals->major_faults, stat.major_faults),
        growth(&totals->read_bytes, kernel_number(text, "rchar")),
        growth(&totals->written_bytes, kernel_number(text, "wchar")),
        growth(&totals->reads, kernel_number(text, "syscr")),
        growth(&totals->writes, kernel_number(text, "syscw")),
    };
    thread->is_stopped = stat.state == 'T';
    totals->user = stat.user;
    totals->system = stat.system;
    if (has_a_past(sampler, thread))
        return;
    struct record *record = &sampler->record;
    record->cpu.user += grown.user;
    record->cpu.system += grown.system;
    record->work.major_faults += grown.major_faults;
    record->work.read_bytes += grown.read_bytes;
    record->work.written_bytes += grown.written_bytes;
    record->calls[ACT_READ_SMALL].count += grown.reads;
    record->calls[ACT_READ_SMALL].bytes += grown.read_bytes;
    record->calls[ACT_WRITE].count += grown.writes;
    record->calls[ACT_WRITE].bytes += grown.written_bytes;
}

/* Returns whether the thread may have been on a CPU since the last look. */
static bool read_schedule(struct sampler *sampler, struct thread *thread, double fading)
{
    char text[96];
    char *at = text;
    if (kernel_read(text, sizeof text, "/proc/%d/task/%d/schedstat", thread->pid, thread->tid) <
        0) {
        struct task_stat stat; /* some kernels have no such file */
        thread->is_gone = kernel_task_stat(thread->pid, thread->tid, &stat) < 0;
        return true;
    }
    double ran = (double)growth(&thread->ran, strtoull(at, &at, 10)) / 1e9;
    double queued = (double)growth(&thread->queued, strtoull(at, &at, 10)) / 1e9;
    uint64_t turns = growth(&thread->slices, strtoull(at, &at, 10));
    if (has_a_past(sampler, thread))
        return true;
    thread->lately_ran = thread->lately_ran * fading + ran;
    thread->lately_queued = thread->lately_queued * fading + queued;
    sampler->ledger.cpu_seconds += ran;
    sampler->record.work.wakeups += turns;
    return turns || ran > 0 || !thread->slices;
}

static void look_at(struct sampler *sampler, struct thread *thread, double seconds)
{
    bool stirred = read_schedule(sampler, thread, exp(-seconds / memory));
    if (thread->is_gone)
        return;
    if (has_a_past(sampler, thread))
        read_totals(sampler, thread);
    if (stirred || thread->activity != ACT_OTHER)
        wait_identify(&sampler->lookout, thread);
    /* A lock's holder and a large sync may take any time. */
    bool stuck = !stirred && thread->activity <= ACT_FAULT && thread->activity != ACT_LOCK &&
                 thread->activity != ACT_SYNC;
    thread->unanswered = stuck ? thread->unanswered + seconds : 0;
    thread->is_new = false;
}

static void visit_one_process(struct sampler *sampler, double now)
{
    struct thread *due = NULL;
    for (size_t i = 0; i < sampler->tree.count; i++) {
        struct thread *thread = sampler->tree.threads[i];
        double at = fmax(thread->visit_at, thread->found_at + first_round / 2);
        if (thread->tid == thread->pid && at <= now && (!due || thread->visit_at < due->visit_at))
            due = thread;
    }
    if (!due)
        return;
    loaded_note(sampler->lookout.places, due, &sampler->weights, &sampler->record);
    due->visit_at = now + fmin(long_visit, (now - due->found_at) * ageing);
}

static double since_search(const struct sampler *sampler, double now)
{
    return now - fmax(sampler->searched_at, sampler->began);
}

static bool waited_since_search(const struct sampler *sampler, double now)
{
    return storage_seconds(sampler->record.seconds) - sampler->stored_before >
           since_search(sampler, now) / 4;
}

/* Among thousands of processes searches are seconds apart, but a short job needs one count too. */
static bool is_search_due(const struct sampler *sampler, double now)
{
    bool uncounted = sampler->waiter_counts <= 0 && waited_since_search(sampler, now);
    double rest = uncounted ? 0 : sampler->search_cost * 2 * restraint;
    return since_search(sampler, now) > fmax(long_round, rest);
}

static void search_node(struct sampler *sampler, double now)
{
    bool waits = waited_since_search(sampler, now);
    double cpu = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    sampler->waiter_sum += tree_search(&sampler->tree, waits);
    sampler->waiter_counts += waits;
    sampler->search_cost = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu;
    sampler->searched_at = now;
    sampler->stored_before = storage_seconds(sampler->record.seconds);
}

static void make_round(struct sampler *sampler, double now)
{
    const struct thread *busiest = NULL;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (size_t i = 0; i < sampler->tree.count; i++) {
        struct thread *thread = sampler->tree.threads[i];
        if (thread->ran != thread->ran_at_round || !thread->ran) {
            read_totals(sampler, thread);
            thread_add_cpus(thread, &cpus);
        }
        thread->ran_at_round = thread->ran;
        if (!busiest || thread->lately_ran > busiest->lately_ran)
            busiest = thread;
    }
    surroundings_update(&sampler->around, busiest ? busiest->pid : 0, &cpus, &sampler->record);
    sampler->round_at = now + fmin(long_round, first_round + (now - sampler->began) * ageing);
}

static void account(struct sampler *sampler, double until, double suspended)
{
    double seconds = fmax(0, until - sampler->looked_at);
    suspended = fmin(suspended, seconds);
    ledger_idle(&sampler->ledger, &sampler->record, suspended);
    ledger_enter(&sampler->ledger, &sampler->record, &sampler->tree, seconds - suspended,
                 sampler->around.stolen_share);
    sampler->looked_at += seconds;
}

/* A steady beat could keep time with the job's own. */
static double next_pause(struct sampler *sampler, double now)
{
    double pause = fmin(long_pause, (now - sampler->began) / looks_wanted);
    pause = fmax(fmax(least_pause, pause), sampler->look_cost * restraint);
    return pause * (0.5 + (double)rand_r(&sampler->seed) / RAND_MAX);
}

double sampler_look(struct sampler *sampler, double suspended)
{
    struct tree *tree = &sampler->tree;
    double now = clock_now();
    tree_catch_up(tree);
    if (sampler->record.mode == MODE_ATTACHED && sampler->looks == 0)
        for (size_t count = 0; count < tree->count; search_node(sampler, now))
            count = tree->count; /* once ids have wrapped, a child comes before its parent */

    double cpu = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    for (size_t i = 0; i < tree->count; i++)
        look_at(sampler, tree->threads[i], fmax(0, now - sampler->looked_at - suspended));
    tree_prune(tree);
    account(sampler, now, suspended);
    sampler->looks++;
    if (tree->count > sampler->record.work.threads)
        sampler->record.work.threads = tree->count;
    visit_one_process(sampler, now);
    if (now >= sampler->round_at)
        make_round(sampler, now);
    cpu = clock_seconds(CLOCK_THREAD_CPUTIME_ID) - cpu;
    sampler->look_cost += (cpu - sampler->look_cost) / 32;

    if (is_search_due(sampler, now))
        search_node(sampler, now);
    return tree->count ? next_pause(sampler, now) : -1;
}

void sampler_close(struct sampler *sampler, double ended)
{
    account(sampler, ended, 0);
    for (size_t i = 0; i < sampler->tree.count; i++)
        read_totals(sampler, sampler->tree.threads[i]);
    surroundings_update(&sampler->around, 0, NULL, &sampler->record);
}

void sampler_report(const struct sampler *sampler, struct record *out)
{
    const struct meter *meter = sampler->lookout.meter;
    record_copy(out, &sampler->record);
    const struct thread *root = tree_find(&sampler->tree, sampler->tree.root);
    out->stopped = out->mode == MODE_ATTACHED && root && root->is_stopped;
    out->blind = sampler->lookout.blind;
    out->work.processes = sampler->tree.processes;
    out->work.other_waiters = sampler->waiter_sum / fmax(1, sampler->waiter_counts);
    ledger_close(&sampler->ledger, sampler->around.throttled, out);
    if (meter)
        ledger_join_meter(meter, out);
    footprint_estimate(&sampler->footprint, out->calls[ACT_OPEN].slow_count, &out->work);
    dirs_finish(out);
}
