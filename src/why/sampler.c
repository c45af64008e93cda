#include "why/sampler.h"

#include "node/kernel.h"
#include "sys/numbers.h"
#include "why/sample_activity.h"
#include "why/sample_nfs.h"
#include "why/sample_node.h"
#include "why/sample_overlap.h"
#include "why/sample_profile.h"
#include "why/sample_software.h"
#include "why/sample_time.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The pause between samples grows with the run, from the first of these to the second, so that a
 * run gets about SAMPLES_WANTED. It is also at least COST_FACTOR times what a sample costs, so that
 * sampling takes a hundredth of a CPU at most. */
static const usec_t least_pause = 3 * MILLISECOND, long_pause = 50 * MILLISECOND;
enum { SAMPLES_WANTED = 2000, COST_FACTOR = 100 };

/* Some work is too costly for every sample: refreshing the totals, scanning the node's processes,
 * and recording a process's software. For the sake of short jobs the intervals start short, and
 * grow by a quarter of the age up to these limits. */
static const usec_t first_refresh = 20 * MILLISECOND, long_refresh = SECOND / 4,
                    long_inspection = 10 * SECOND;

/* The time constant, in seconds, with which a thread's recent history decays. */
static const double decay_seconds = 0.3;

struct sampler {
    /* Whether the overlapped waits held the job up shows only later, so the time is added up both
     * with and without them. Only the seconds of the second record are used. */
    struct record record, without_overlap;
    struct time_totals totals, totals_without_overlap;
    struct overlap_verdict ended; /* on the threads that have ended */

    struct thread_set set;
    struct activity_context context;
    struct node_state node;
    struct nfs_watch nfs;
    struct file_times file_times;
    uint64_t setting_weights[RECORD_SETTINGS]; /* see software_record */

    usec_t began, sampled_at, refresh_at, scanned_at;
    usec_t scan_cost;                 /* CPU time of the last scan */
    double sample_cost;               /* CPU seconds of a sample, as a moving average */
    double waiter_sum, waiter_counts; /* other processes that waited, over the scans that counted */
    double storage_before;            /* seconds of waiting for storage at the last scan */
    bool has_sampled;
    unsigned seed;
};

struct sampler *sampler_create(const struct thread_set *set, struct meter *meter,
                               struct scope_rules rules, const struct record *record, usec_t began)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return NULL;
    record_copy(&sampler->record, record);
    sampler->set = *set;
    sampler->began = sampler->sampled_at = began;
    sampler->context.set = &sampler->set;
    sampler->context.meter = meter;
    sampler->context.rules = rules;
    sampler->totals_without_overlap.drops_overlapped = true;
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    mount_tables_free(&sampler->context.tables);
    working_set_free(&sampler->context.files);
    threads_free(&sampler->set);
    free(sampler);
}

/* Whether this is the first sample of a job that was already running. What its threads did until
 * now is not counted. */
static bool is_attaching(const struct sampler *sampler)
{
    return sampler->record.mode == MODE_ATTACHED && !sampler->has_sampled;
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
    thread->refreshes_since_read = grown.reads ? 0 : thread->refreshes_since_read + 1;
    totals->user = stat.user;
    totals->system = stat.system;
    if (is_attaching(sampler))
        return;
    struct record *record = &sampler->record;
    record->cpu.user += grown.user;
    record->cpu.system += grown.system;
    record->work.major_faults += grown.major_faults;
    /* The kernel counts the bytes of pipes too. Without the meter, a stage of a pipeline is taken
     * to read and write nothing else, unless it has waited for storage in that direction. */
    const struct thread *first = threads_find(&sampler->set, thread->pid);
    if (!first || !first->input_pipe || (thread->has_waited && !thread->wrote_last))
        record->work.read_bytes += grown.read_bytes;
    if (!first || !first->output_pipe || thread->wrote_last)
        record->work.written_bytes += grown.written_bytes;
    record->calls[ACT_READ_SMALL].count += grown.reads;
    record->calls[ACT_READ_SMALL].bytes += grown.read_bytes;
    record->calls[ACT_WRITE].count += grown.writes;
    record->calls[ACT_WRITE].bytes += grown.written_bytes;
}

/* Reads schedstat, and says whether the thread may have been on a CPU since the last sample. */
static bool read_schedule(struct sampler *sampler, struct thread *thread, double decay)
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
    uint64_t slices = growth(&thread->slices, strtoull(at, &at, 10));
    if (is_attaching(sampler))
        return true;
    thread->recent_ran = thread->recent_ran * decay + ran;
    thread->recent_queued = thread->recent_queued * decay + queued;
    sampler->totals.cpu_seconds += ran;
    sampler->record.work.wakeups += slices;
    sampler->record.work.unbroken += fmax(0, ran - (double)slices * SHORT_SLICE);
    return slices || ran > 0 || !thread->slices;
}

static void sample_thread(struct sampler *sampler, struct thread *thread, double seconds)
{
    thread->has_run = read_schedule(sampler, thread, exp(-seconds / decay_seconds));
    if (thread->is_gone)
        return;
    if (is_attaching(sampler))
        read_totals(sampler, thread);
    bool was_starting = thread->starts_listing;
    if (thread->has_run || thread->activity != ACT_OTHER)
        activity_identify(&sampler->context, thread);
    struct dir *listed = thread->starts_listing && !was_starting
                             ? dirs_entry(&sampler->record, &thread->location)
                             : NULL;
    if (listed)
        listed->listings++;
    /* A lock that another holds, and a large sync, may take any time without a fault of the
     * storage. */
    bool stuck = !thread->has_run && thread->activity <= ACT_FAULT &&
                 thread->activity != ACT_LOCK && thread->activity != ACT_SYNC;
    thread->unanswered = stuck ? thread->unanswered + seconds : 0;
    thread->has_waited |= thread->activity <= ACT_FAULT;
    if (thread->activity <= ACT_FAULT && thread->has_location)
        nfs_watch_add(&sampler->nfs, thread, &sampler->record);
    if (thread->activity == ACT_COMPUTE && sampler->context.meter)
        file_times_add(&sampler->file_times, sampler->context.meter, thread, seconds);
    search_add_time(&sampler->context.searches, thread->search_dir, seconds);
}

static void inspect_one_process(struct sampler *sampler, usec_t now)
{
    struct thread *due = NULL;
    for (size_t i = 0; i < sampler->set.count; i++) {
        struct thread *thread = sampler->set.threads[i];
        usec_t at = max_u64(thread->inspect_at, thread->found_at + first_refresh / 2);
        if (thread->tid == thread->pid && at <= now &&
            (!due || thread->inspect_at < due->inspect_at))
            due = thread;
    }
    if (!due)
        return;
    software_record(&sampler->context.tables, due, sampler->setting_weights, &sampler->record);
    overlap_note_pipes(&sampler->set, due);
    due->inspect_at = now + min_u64(long_inspection, (now - due->found_at) / 4);
}

static usec_t since_scan(const struct sampler *sampler, usec_t now)
{
    return now - max_u64(sampler->scanned_at, sampler->began);
}

static bool waited_since_scan(const struct sampler *sampler, usec_t now)
{
    return storage_seconds(sampler->record.seconds) - sampler->storage_before >
           usec_to_seconds(since_scan(sampler, now)) / 4;
}

/* Among thousands of processes, scans are seconds apart. But the first count of other waiters is
 * not put off, since a short job needs one too. */
static bool is_scan_due(const struct sampler *sampler, usec_t now)
{
    bool uncounted = sampler->waiter_counts <= 0 && waited_since_scan(sampler, now);
    usec_t rest = uncounted ? 0 : sampler->scan_cost * 2 * COST_FACTOR;
    return since_scan(sampler, now) > max_u64(long_refresh, rest);
}

static void scan_node(struct sampler *sampler, usec_t now)
{
    bool waits = waited_since_scan(sampler, now);
    usec_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    sampler->waiter_sum += threads_scan_node(&sampler->set, waits);
    sampler->waiter_counts += waits;
    sampler->scan_cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu;
    sampler->scanned_at = now;
    sampler->storage_before = storage_seconds(sampler->record.seconds);
}

static void refresh_totals(struct sampler *sampler, usec_t now)
{
    const struct thread *busiest = NULL;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (size_t i = 0; i < sampler->set.count; i++) {
        struct thread *thread = sampler->set.threads[i];
        if (thread->ran != thread->ran_at_refresh || !thread->ran) {
            read_totals(sampler, thread);
            thread_add_cpus(thread, &cpus);
        }
        profile_refresh(&sampler->set, thread, &sampler->record);
        thread->ran_at_refresh = thread->ran;
        thread->slices_at_refresh = thread->slices;
        if (!busiest || thread->recent_ran > busiest->recent_ran)
            busiest = thread;
    }
    node_state_update(&sampler->node, busiest ? busiest->pid : 0, &cpus, &sampler->record);
    nfs_watch_update(&sampler->nfs, busiest ? busiest->pid : 0, &sampler->record);
    sampler->refresh_at = now + min_u64(long_refresh, first_refresh + (now - sampler->began) / 4);
}

static bool has_unfollowed_launcher(const struct thread_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->threads[i]->is_unfollowed_launcher)
            return true;
    return false;
}

static void account(struct sampler *sampler, usec_t until, usec_t suspended)
{
    usec_t interval = until > sampler->sampled_at ? until - sampler->sampled_at : 0;
    suspended = min_u64(suspended, interval);
    double awake = usec_to_seconds(interval - suspended);
    overlap_sample(&sampler->set, awake);
    struct time_totals *totals[] = {&sampler->totals, &sampler->totals_without_overlap};
    struct record *records[] = {&sampler->record, &sampler->without_overlap};
    double idle_before = sampler->record.seconds[ACT_OTHER];
    for (size_t i = 0; i < 2; i++) {
        account_idle(totals[i], records[i], usec_to_seconds(suspended));
        account_interval(totals[i], records[i], &sampler->set, awake, sampler->node.stolen_share);
    }
    if (has_unfollowed_launcher(&sampler->set))
        sampler->record.work.launcher_wait += sampler->record.seconds[ACT_OTHER] - idle_before;
    sampler->sampled_at += interval;
}

/* The pause is randomized, since a fixed period could stay in step with a period of the job. */
static usec_t next_pause(struct sampler *sampler, usec_t now)
{
    usec_t pause = min_u64(long_pause, (now - sampler->began) / SAMPLES_WANTED);
    pause =
        max_u64(max_u64(least_pause, pause), usec_from_seconds(sampler->sample_cost * COST_FACTOR));
    return (usec_t)((double)pause * (0.5 + (double)rand_r(&sampler->seed) / RAND_MAX));
}

usec_t sampler_sample(struct sampler *sampler, usec_t suspended)
{
    struct thread_set *set = &sampler->set;
    usec_t now = time_now();
    threads_add_new(set);
    /* The first scan is repeated until it adds nothing: once ids have wrapped around, a child can
     * come before its parent. */
    if (is_attaching(sampler))
        for (size_t count = 0; count < set->count; scan_node(sampler, now))
            count = set->count;

    usec_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
    usec_t awake = now - min_u64(now, sampler->sampled_at + suspended);
    for (size_t i = 0; i < set->count; i++) {
        struct thread *thread = set->threads[i];
        sample_thread(sampler, thread, usec_to_seconds(awake));
        profile_collect(set, thread, &sampler->record);
        if (thread->is_gone)
            overlap_judge(thread, &sampler->ended);
    }
    threads_prune(set);
    account(sampler, now, suspended);
    sampler->has_sampled = true;
    sampler->record.work.threads = max_u64(sampler->record.work.threads, set->count);
    inspect_one_process(sampler, now);
    if (now >= sampler->refresh_at)
        refresh_totals(sampler, now);
    cpu = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu;
    sampler->sample_cost += (usec_to_seconds(cpu) - sampler->sample_cost) / 32;

    if (is_scan_due(sampler, now))
        scan_node(sampler, now);
    return set->count ? next_pause(sampler, now) : FOREVER;
}

void sampler_close(struct sampler *sampler, usec_t ended)
{
    account(sampler, ended, 0);
    for (size_t i = 0; i < sampler->set.count; i++)
        read_totals(sampler, sampler->set.threads[i]);
    node_state_update(&sampler->node, 0, NULL, &sampler->record);
    nfs_watch_close(&sampler->nfs, &sampler->record);
}

void sampler_report(struct sampler *sampler, struct record *out)
{
    record_copy(out, &sampler->record);
    const struct thread *root = threads_find(&sampler->set, sampler->set.root);
    out->stopped = out->mode == MODE_ATTACHED && root && root->is_stopped;
    out->blind = sampler->context.blind;
    out->work.processes = sampler->set.processes;
    out->work.other_waiters = sampler->waiter_sum / fmax(1, sampler->waiter_counts);
    struct overlap_verdict verdict = sampler->ended;
    for (size_t i = 0; i < sampler->set.count; i++)
        overlap_judge(sampler->set.threads[i], &verdict);
    if (verdict.all > 0)
        account_blend(out, &sampler->without_overlap, verdict.harmless / verdict.all);
    account_finish(&sampler->totals, sampler->node.throttled, out);
    search_report(&sampler->context.searches, out);
    struct meter *meter = sampler->context.meter;
    if (meter)
        account_add_meter(meter, out);
    dirs_finish(out);
    if (meter)
        files_report(&sampler->file_times, meter, &sampler->context.tables, out);
    working_set_estimate(&sampler->context.files, out->calls[ACT_OPEN].slow_count, &out->work);
}

void sampler_list_large_files(const struct sampler *sampler, struct string_list *out)
{
    for (size_t i = 0; i < BANDWIDTH_READERS; i++)
        if (sampler->context.files.largest[i].path)
            (void)string_list_add(out, sampler->context.files.largest[i].path);
}
