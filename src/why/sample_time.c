#include "why/sample_time.h"

#include "sys/numbers.h"

#include <math.h>
#include <sched.h>
#include <string.h>

/* The timeline's first step, in seconds. */
static const double first_moment = 0.02;

/* A thread with little history is taken to wait for a CPU as the others do. Their average weighs as
 * much as this many seconds of its own history. */
static const double prior = 0.001;

/* Halves the timeline's resolution, to make room. */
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

/* Extends the record and its timeline by `seconds`, divided by `shares`, which add up to 1. */
static void extend_record(struct time_totals *totals, struct record *record, double seconds,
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
        record->moments[i].cpu_seconds += totals->cpu_seconds * inside / seconds;
        for (enum part part = 0; part < PART_COUNT; part++)
            record->moments[i].seconds[part] += inside * part_seconds(shares, part);
    }
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        record->seconds[activity] += seconds * shares[activity];
    totals->cpu_seconds = 0;
}

void account_idle(struct time_totals *totals, struct record *record, double seconds)
{
    if (seconds > 0)
        extend_record(totals, record, seconds, (double[ACT_COUNT]){[ACT_OTHER] = 1});
}

/* The share of its time that a runnable thread waits for a CPU. A sample cannot tell running from
 * waiting to run, but the thread's recent history can. */
static double queued_share(const struct time_totals *totals, const struct thread *thread)
{
    double all = totals->all_ran + totals->all_queued;
    double usual = all > prior ? totals->all_queued / all : 0;
    return (thread->recent_queued + usual * prior) /
           (thread->recent_ran + thread->recent_queued + prior);
}

static bool has_share(const struct time_totals *totals, const struct thread *thread)
{
    return !totals->drops_overlapped || !thread->is_overlapped;
}

/* Counts the threads by activity. Returns the number of CPUs that the runnable ones may use. */
static double count_threads(struct time_totals *totals, const struct thread_set *set,
                            double threads[static ACT_COUNT], double *queued)
{
    cpu_set_t all;
    CPU_ZERO(&all);
    double ran = 0;
    double waited = 0;
    for (size_t i = 0; i < set->count; i++) {
        const struct thread *thread = set->threads[i];
        ran += thread->recent_ran;
        waited += thread->recent_queued;
        if (!has_share(totals, thread))
            continue;
        threads[thread->activity]++;
        if (thread->activity != ACT_COMPUTE)
            continue;
        *queued += queued_share(totals, thread);
        thread_add_cpus(thread, &all);
    }
    totals->all_ran = ran;
    totals->all_queued = waited;
    return CPU_COUNT(&all);
}

/* Once a call turns out to be stalled, the time that it has already waited counts too. */
static void charge_stall(struct record *record, const struct thread *thread, double seconds,
                         double each)
{
    if (thread->unanswered < LEAST_STALL)
        return;
    bool is_first = thread->unanswered - seconds < LEAST_STALL;
    record->stalls[thread->activity] += is_first ? each / seconds * thread->unanswered : each;
    record->work.longest_stall = fmax(record->work.longest_stall, thread->unanswered);
}

/* Adds `each`, the thread's share of the interval, to what it waits for. */
static void charge_thread(struct record *record, const struct thread *thread, double seconds,
                          double each)
{
    struct dir *dir = thread->has_location ? dirs_entry(record, &thread->location) : NULL;
    if (dir)
        dir->seconds[thread->activity] += each;
    if (thread->activity == ACT_HIDDEN)
        return;
    if (thread->activity == ACT_FAULT && thread->faults_on_code)
        record->work.code_faults += each;
    if (thread->is_unreachable)
        record->work.unreachable += each;
    else if (thread->is_skipped)
        record->work.skipped += each;
    charge_stall(record, thread, seconds, each);
}

void account_interval(struct time_totals *totals, struct record *record,
                      const struct thread_set *set, double seconds, double stolen_share)
{
    if (seconds <= 0)
        return;
    double threads[ACT_COUNT] = {0};
    double queued = 0;
    double cpus = count_threads(totals, set, threads, &queued);
    double runnable = threads[ACT_COMPUTE];
    double crowded = cpus > 0 ? fmax(0, runnable - cpus) : 0;
    queued = fmax(queued, crowded);
    double stolen = (runnable - queued) * stolen_share;
    threads[ACT_CPU_WAIT] = queued + stolen;
    threads[ACT_COMPUTE] -= threads[ACT_CPU_WAIT];
    if (cpus > 0) {
        totals->busy += seconds;
        totals->runnable += seconds * runnable;
        totals->allowed += seconds * cpus;
    }

    if (part_seconds(threads, PART_READS) + threads[ACT_FAULT] > 0)
        record->work.reading += seconds;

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
    double each = seconds / fmax(1, active > 0 ? active : threads[ACT_HIDDEN]);
    for (size_t i = 0; i < set->count; i++) {
        const struct thread *thread = set->threads[i];
        if (has_share(totals, thread) &&
            (thread->activity <= ACT_FAULT || (active <= 0 && thread->activity == ACT_HIDDEN)))
            charge_thread(record, thread, seconds, each);
    }
    extend_record(totals, record, seconds, shares);
}

static void blend(double *values, const double *others, size_t count, double share)
{
    for (size_t i = 0; i < count; i++)
        values[i] += (others[i] - values[i]) * share;
}

void account_blend(struct record *record, const struct record *other, double share)
{
    for (enum activity activity = 0; activity <= ACT_FAULT; activity++)
        record->overlapped[activity] =
            fmax(0, record->seconds[activity] - other->seconds[activity]) * share;
    record->work.doubtful =
        fmax(0, other->seconds[ACT_OTHER] - record->seconds[ACT_OTHER]) * (1 - share);
    blend(record->seconds, other->seconds, ACT_COUNT, share);
    blend(record->stalls, other->stalls, ACT_COUNT, share);
    blend(&record->cpu.crowded, &other->cpu.crowded, 1, share);
    blend(&record->cpu.stolen, &other->cpu.stolen, 1, share);
    blend(&record->work.code_faults, &other->work.code_faults, 1, share);
    blend(&record->work.unreachable, &other->work.unreachable, 1, share);
    blend(&record->work.skipped, &other->work.skipped, 1, share);
    for (size_t i = 0; i < record->moment_count; i++)
        blend(record->moments[i].seconds, other->moments[i].seconds, PART_COUNT, share);
    for (size_t i = 0; i < record->dir_count; i++)
        blend(record->dirs[i].seconds, (double[ACT_COUNT]){0}, ACT_COUNT, share);
    for (const struct dir *from = other->dirs; from < other->dirs + other->dir_count; from++) {
        struct dir *to = dirs_entry(record, &from->location);
        for (enum activity activity = 0; to && activity < ACT_COUNT; activity++)
            to->seconds[activity] += from->seconds[activity] * share;
    }
}

void account_finish(const struct time_totals *totals, double throttled, struct record *record)
{
    struct record_cpu *cpu = &record->cpu;
    record->work.stalled = storage_seconds(record->stalls);
    if (totals->busy <= 0)
        return;
    cpu->runnable = totals->runnable / totals->busy;
    cpu->allowed = (uint64_t)lround(totals->allowed / totals->busy);
    /* While the cgroup is throttled, all its runnable threads wait, on each CPU that they use. */
    double left = fmax(0, record->seconds[ACT_CPU_WAIT] - cpu->stolen);
    cpu->throttled = fmin(left, throttled / fmax(1, fmin(cpu->runnable, (double)cpu->allowed)));
    cpu->crowded = fmin(cpu->crowded, left - cpu->throttled);
}

/* Says whether the meter saw any call. If not, the kernel's counts stay in the record. */
static bool copy_calls(const struct meter *meter, struct record *record)
{
    struct calls calls[ACT_CALLS] = {0};
    uint64_t all = 0;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++) {
        const struct meter_waits *waits = &meter->waits[kind];
        calls[kind] = (struct calls){.slow_count = waits->count,
                                     .slow_bytes = waits->bytes,
                                     .slow_seconds = (double)waits->microseconds / 1e6,
                                     .futile_seconds = (double)waits->futile / 1e6,
                                     .missing_count = waits->missing};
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

/* Takes `share` of the seconds of the activities in the bit set `from`, and distributes it in
 * proportion to `timed`. */
static void redistribute(double seconds[static ACT_COUNT], unsigned from, double share,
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

/* Divides the time that was sampled as any activity in the bit set `from` among those in `to`, as
 * the meter timed them. Only as much is moved as the meter saw. */
static void split_by_meter(struct record *record, unsigned from, unsigned to)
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
    redistribute(record->seconds, from, share, timed, timed_sum);
    redistribute(record->overlapped, from, share, timed, timed_sum);
    redistribute(record->stalls, from, share, timed, timed_sum);
    for (size_t i = 0; i < record->dir_count; i++)
        redistribute(record->dirs[i].seconds, from, share, timed, timed_sum);
}

/* The kernel's count of `all` bytes has those of calls that the meter does not see, as stdio's own
 * are. It also has those of pipes, sockets and devices, which the meter tells apart. */
static uint64_t bytes_of_files(const struct meter *meter, enum activity kind, uint64_t all)
{
    uint64_t files = 0;
    uint64_t channels = 0;
    for (unsigned shard = 0; shard < METER_SHARDS; shard++) {
        files += meter->shards[shard].bytes[kind];
        channels += meter->shards[shard].channel_bytes[kind];
    }
    return max_u64(files, all - min_u64(all, channels));
}

void account_add_meter(const struct meter *meter, struct record *record)
{
    enum {
        READS = 1U << ACT_READ_SMALL | 1U << ACT_READ_RANDOM | 1U << ACT_READ_STREAM,
        CALLS = (1U << ACT_CALLS) - 1,
    };
    uint64_t read_bytes =
        bytes_of_files(meter, ACT_READ_SMALL, record->calls[ACT_READ_SMALL].bytes);
    uint64_t written_bytes = bytes_of_files(meter, ACT_WRITE, record->calls[ACT_WRITE].bytes);
    record->metered = copy_calls(meter, record);
    if (!record->metered)
        return;
    struct record_work *work = &record->work;
    work->read_bytes = read_bytes;
    work->written_bytes = written_bytes;
    work->opens_after_input = meter->opens_after_input;
    work->database_locks = (double)meter->database_locks / 1e6;
    work->refused_locks = meter->refused_locks;
    bool mostly_hidden = record->seconds[ACT_HIDDEN] > storage_seconds(record->seconds);
    if (record->blind)
        split_by_meter(record, mostly_hidden ? 1U << ACT_HIDDEN : CALLS, CALLS);
    else
        split_by_meter(record, READS, READS);
}
