#include "why/ledger.h"

#include "why/dirs.h"

#include <math.h>
#include <sched.h>
#include <string.h>

static const double first_moment = 0.02, least_stall = 0.7;

/* The seconds of a thread's own past that weigh as much as what the other threads have met. */
static const double prior = 0.001;

static void merge_moments(struct record *record)
{
    for (size_t i = 0; i < RECORD_MOMENTS / 2; i++) {
        struct moment sum = record->moments[2 * i];
        sum.cpu_seconds += record->moments[2 * i + 1].cpu_seconds;
        for (enum part part = 0; part < PART_COUNT; part++)
            sum.seconds[part] += record->moments[2 * i + 1].seconds[part];
        record->moments[i] = sum;
    }
    memset(record->moments + RECORD_MOMENTS / 2, 0, sizeof record->moments / 2);
    record->moment_length *= 2;
}

/* `shares` add up to 1. */
static void post(struct ledger *ledger, struct record *record, double seconds,
                 const double shares[static ACT_COUNT])
{
    double from = record->elapsed;
    record->elapsed += seconds;
    record->moment_length = fmax(record->moment_length, first_moment);
    while (record->elapsed >= record->moment_length * RECORD_MOMENTS)
        merge_moments(record);
    double length = record->moment_length;
    record->moment_count = (size_t)(record->elapsed / length) + 1;
    for (size_t i = (size_t)(from / length); i < record->moment_count; i++) {
        double inside =
            fmin(record->elapsed, (double)(i + 1) * length) - fmax(from, (double)i * length);
        inside = fmax(inside, 0);
        record->moments[i].cpu_seconds += ledger->cpu_seconds * inside / seconds;
        for (enum part part = 0; part < PART_COUNT; part++)
            record->moments[i].seconds[part] += inside * part_seconds(shares, part);
    }
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        record->seconds[activity] += seconds * shares[activity];
    ledger->cpu_seconds = 0;
}

void ledger_idle(struct ledger *ledger, struct record *record, double seconds)
{
    if (seconds > 0)
        post(ledger, record, seconds, (double[ACT_COUNT]){[ACT_OTHER] = 1});
}

/* A look cannot tell a thread that is on a CPU from one that wants to be, but its past can. */
static double queued_share(const struct ledger *ledger, const struct thread *thread)
{
    double all = ledger->all_ran + ledger->all_queued;
    double usual = all > prior ? ledger->all_queued / all : 0;
    return (thread->lately_queued + usual * prior) /
           (thread->lately_ran + thread->lately_queued + prior);
}

/* Counts the threads by activity. Returns the number of CPUs that the runnable ones may use. */
static double count_threads(struct ledger *ledger, const struct tree *tree,
                            double threads[static ACT_COUNT], double *queued)
{
    cpu_set_t all;
    CPU_ZERO(&all);
    double ran = 0;
    double waited = 0;
    for (size_t i = 0; i < tree->count; i++) {
        const struct thread *thread = tree->threads[i];
        threads[thread->activity]++;
        ran += thread->lately_ran;
        waited += thread->lately_queued;
        if (thread->activity != ACT_COMPUTE)
            continue;
        *queued += queued_share(ledger, thread);
        thread_add_cpus(thread, &all);
    }
    ledger->all_ran = ran;
    ledger->all_queued = waited;
    return CPU_COUNT(&all);
}

/* A call's first moments count too, once it has turned out to be stalled. */
static void charge_stall(struct record *record, const struct thread *thread, double seconds,
                         double each)
{
    if (thread->unanswered < least_stall)
        return;
    bool is_news = thread->unanswered - seconds < least_stall;
    record->work.stalled += is_news ? each / seconds * thread->unanswered : each;
    record->work.longest_stall = fmax(record->work.longest_stall, thread->unanswered);
}

static void charge_threads(struct record *record, const struct tree *tree, double seconds,
                           double each, bool hidden_too)
{
    for (size_t i = 0; i < tree->count; i++) {
        const struct thread *thread = tree->threads[i];
        bool counts =
            thread->activity <= ACT_FAULT || (hidden_too && thread->activity == ACT_HIDDEN);
        if (counts && thread->placed)
            dirs_add(record, &thread->place, thread->activity, each);
        if (thread->activity == ACT_FAULT && thread->faults_on_code)
            record->work.code_faults += each;
        if (thread->activity <= ACT_FAULT && thread->is_unreachable)
            record->work.unreachable += each;
        charge_stall(record, thread, seconds, each);
    }
}

void ledger_enter(struct ledger *ledger, struct record *record, const struct tree *tree,
                  double seconds, double stolen_share)
{
    if (seconds <= 0)
        return;
    double threads[ACT_COUNT] = {0};
    double queued = 0;
    double cpus = count_threads(ledger, tree, threads, &queued);
    double runnable = threads[ACT_COMPUTE];
    double crowded = cpus > 0 ? fmax(0, runnable - cpus) : 0;
    queued = fmax(queued, crowded);
    double stolen = (runnable - queued) * stolen_share;
    threads[ACT_CPU_WAIT] = queued + stolen;
    threads[ACT_COMPUTE] -= threads[ACT_CPU_WAIT];
    if (cpus > 0) {
        ledger->busy += seconds;
        ledger->runnable += seconds * runnable;
        ledger->allowed += seconds * cpus;
    }

    double shares[ACT_COUNT] = {0};
    double active = runnable + storage_seconds(threads);
    for (enum activity activity = 0; activity < ACT_COUNT; activity++) {
        record->thread_seconds[activity] += threads[activity] * seconds;
        shares[activity] = active > 0 && activity < ACT_OTHER ? threads[activity] / active : 0;
    }
    if (active > 0) {
        record->cpu.crowded += seconds * crowded / active;
        record->cpu.stolen += seconds * stolen / active;
    } else {
        shares[threads[ACT_HIDDEN] > 0 ? ACT_HIDDEN : ACT_OTHER] = 1;
    }
    charge_threads(record, tree, seconds,
                   seconds / fmax(1, active > 0 ? active : threads[ACT_HIDDEN]), active <= 0);
    post(ledger, record, seconds, shares);
}

void ledger_close(const struct ledger *ledger, double throttled, struct record *record)
{
    struct record_cpu *cpu = &record->cpu;
    if (ledger->busy <= 0)
        return;
    cpu->runnable = ledger->runnable / ledger->busy;
    cpu->allowed = (uint64_t)lround(ledger->allowed / ledger->busy);
    /* While the group is held back, all its runnable threads wait, on each CPU that they use. */
    double left = fmax(0, record->seconds[ACT_CPU_WAIT] - cpu->stolen);
    cpu->throttled = fmin(left, throttled / fmax(1, fmin(cpu->runnable, (double)cpu->allowed)));
    cpu->crowded = fmin(cpu->crowded, left - cpu->throttled);
}

static bool copy_calls(const struct meter *meter, struct record *record)
{
    struct calls calls[ACT_CALLS] = {0};
    uint64_t all = 0;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++) {
        const struct meter_waits *waits = &meter->waits[kind];
        calls[kind] = (struct calls){.slow_count = waits->count,
                                     .slow_bytes = waits->bytes,
                                     .slow_seconds = (double)waits->microseconds / 1e6,
                                     .futile_seconds = (double)waits->futile / 1e6};
        for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
            calls[kind].buckets[bucket] = waits->buckets[bucket];
        for (unsigned shard = 0; shard < METER_SHARDS; shard++) {
            calls[kind].count += meter->shards[shard].count[kind];
            calls[kind].bytes += meter->shards[shard].bytes[kind];
        }
        all += calls[kind].count;
    }
    if (all)
        memcpy(record->calls, calls, sizeof calls);
    return all;
}

/* Takes `share` of the seconds of the activities in `from`, and deals it out as in `timed`. */
static void respread(double seconds[static ACT_COUNT], unsigned from, double share,
                     const double timed[static ACT_COUNT], double timed_sum)
{
    double pool = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++) {
        double taken = from & 1U << activity ? seconds[activity] * share : 0;
        seconds[activity] -= taken;
        pool += taken;
    }
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        seconds[activity] += pool * timed[activity] / timed_sum;
}

/* Divides what was sampled as any of `from` as the library timed the kinds in `to`, as far as the
 * library saw it. */
static void resplit(struct record *record, unsigned from, unsigned to)
{
    double timed[ACT_COUNT] = {0};
    double timed_sum = 0;
    double sampled = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++) {
        timed[activity] = to & 1U << activity ? record->calls[activity].slow_seconds : 0;
        timed_sum += timed[activity];
        sampled += from & 1U << activity ? record->thread_seconds[activity] : 0;
    }
    if (timed_sum <= 0 || sampled <= 0)
        return;
    /* Hidden waits count only while no thread is active, so one waiter can explain them. */
    if (from == 1U << ACT_HIDDEN)
        sampled = fmax(record->seconds[ACT_HIDDEN], timed_sum);
    double share = fmin(1, timed_sum / sampled);
    respread(record->seconds, from, share, timed, timed_sum);
    for (size_t i = 0; i < record->dir_count; i++)
        respread(record->dirs[i].seconds, from, share, timed, timed_sum);
}

void ledger_join_meter(const struct meter *meter, struct record *record)
{
    enum {
        READS = 1U << ACT_READ_SMALL | 1U << ACT_READ_RANDOM | 1U << ACT_READ_STREAM,
        CALLS = (1U << ACT_CALLS) - 1,
    };
    record->metered = copy_calls(meter, record);
    if (!record->metered)
        return;
    if (record->calls[ACT_READ_SMALL].bytes > record->work.read_bytes)
        record->work.read_bytes = record->calls[ACT_READ_SMALL].bytes;
    if (record->calls[ACT_WRITE].bytes > record->work.written_bytes)
        record->work.written_bytes = record->calls[ACT_WRITE].bytes;
    record->work.refused_locks = meter->refused_locks;
    bool mostly_hidden = record->seconds[ACT_HIDDEN] > storage_seconds(record->seconds);
    if (record->blind)
        resplit(record, mostly_hidden ? 1U << ACT_HIDDEN : CALLS, CALLS);
    else
        resplit(record, READS, READS);
}
