/* Estimates how long a job would take under `hither run`. */
#include "why/rules.h"

#include <math.h>

/* The bytes per second that parallel readers commonly get from shared storage, the requests for one
 * file (lookup, open, read), and how many requests the helper has under way at once. */
static const double fetch_rate = 500e6, requests_per_file = 3, overlap = 16;

/* The helper fetches whole files, unless the job wants less than this part of them. */
static const double least_wanted = 1.0 / 8;

static const double page = 4096, usual_latency = 0.002, wakeup_cost = 0.0002;

/* An estimate is given only if it is below this share of the time that the job took. */
static const double worthwhile = 0.8;

/* The share of a kind's waiting that was in calls which the cache answers. It answers none that
 * fails or concerns a directory, and none that the meter does not see, such as the loader's. */
static double answered(const struct record *record, enum activity kind)
{
    const struct calls *calls = &record->calls[kind];
    if (!record->metered) /* where the meter did not load, nor would libhither.so */
        return record->mode == MODE_ATTACHED;
    double timed = calls->slow_seconds;
    /* The tenth more allows for the error of the samples. */
    double seen = fmin(1, 1.1 * ratio(timed, record->thread_seconds[kind]));
    /* The meter does not time all the ways to read that `run` serves. */
    return part_of(kind) == PART_READS || kind == ACT_CLOSE
               ? 1
               : seen * (1 - fmin(1, ratio(calls->futile_seconds, timed)));
}

static double saved_seconds(const struct record *record)
{
    double weights[ACT_COUNT] = {0};
    for (enum activity kind = 0; kind < ACT_CALLS; kind++)
        if (part_of(kind) == PART_OPENS || part_of(kind) == PART_READS)
            weights[kind] = answered(record, kind);
    weights[ACT_LOCK] = locks_were_held(record) ? 0 : answered(record, ACT_LOCK);
    /* Only the files that a job goes on to use are fetched, with their attributes. */
    double used =
        record->seconds[ACT_OPEN] * weights[ACT_OPEN] + part_seconds(record->seconds, PART_READS);
    weights[ACT_LOOKUP] *= fmin(1, ratio(2 * used, record->seconds[ACT_LOOKUP]));
    /* SQLite looks its journal up with each lock, and both are answered together. */
    if (record->seconds[ACT_LOCK] > record->seconds[ACT_LOOKUP])
        weights[ACT_LOOKUP] = fmax(weights[ACT_LOOKUP], weights[ACT_LOCK]);
    weights[ACT_FAULT] = answered(record, ACT_READ_SMALL) *
                         (1 - fmin(1, ratio(record->work.code_faults, record->seconds[ACT_FAULT])));
    double saved = 0;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        saved += record->seconds[kind] * weights[kind];
    /* What a job reads where it also writes is likely its own output, which is never cached. */
    double written = part_seconds(record->seconds, PART_WRITES) + record->seconds[ACT_SYNC];
    double hopeless = fmax(record->work.unreachable, record->work.stalled);
    return fmax(0, saved * dirs_remote_share(record, weights) - written / 2 - hopeless);
}

static double fetch_seconds(const struct record *record)
{
    const struct calls *opens = &record->calls[ACT_OPEN];
    double wanted = (double)record->work.read_bytes + (double)record->work.major_faults * page;
    double bytes = fmin((double)record->work.footprint, wanted / least_wanted);
    double latency = opens->slow_count ? calls_quantile(opens, 0.5) : usual_latency;
    return bytes / fetch_rate + (double)record->work.files * requests_per_file * latency / overlap;
}

/* The CPU time that goes with the waits: the kernel's work for the requests, and running with cold
 * caches after each sleep. */
static double overhead_seconds(const struct record *record, double saved)
{
    double with_waits = fmax(record->cpu.system, (double)record->work.wakeups * wakeup_cost);
    double share = fmin(0.9, ratio(with_waits, record->cpu.user + record->cpu.system));
    double seconds = record->seconds[ACT_COMPUTE] * share + contention_seconds(record);
    return fmin(seconds * ratio(saved, storage_seconds(record->seconds)), saved / 8);
}

bool is_mostly_unreachable(const struct record *record)
{
    return record->work.unreachable > storage_seconds(record->seconds) / 2;
}

double estimate_sped_up(const struct record *record)
{
    double saved = saved_seconds(record);
    if (record->sped_up || saved <= 0)
        return 0;
    double left = fmax(0, record->elapsed - saved - overhead_seconds(record, saved));
    double fetch = fetch_seconds(record);
    /* A stream is fetched while the job works on what has come. */
    double overlap_share = fmin(1, record->seconds[ACT_READ_STREAM] / saved);
    double predicted = left + fetch - fmin(left, fetch) * overlap_share;
    return predicted < record->elapsed * worthwhile && !is_mostly_unreachable(record) &&
                   record->work.stalled < record->elapsed / 2
               ? predicted
               : 0;
}
