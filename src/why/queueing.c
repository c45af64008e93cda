#include "why/queueing.h"

#include "why/findings.h"

#include <math.h>

enum { LEAST_CALLS = 20, SMALL_REQUEST = 256 * 1024 };

/* Seconds. Faster answers come from a client's cache, and a storage this fast has no queue. */
static const double least_round_trip = 0.0005, least_mean = 0.004;

/* The few fastest calls found the queue empty. */
static const double lucky_share = 0.01, lucky_calls = 2;

/* One call can take a few round trips, and a server answers some from memory and others from disk.
 * So it takes a wider spread to convince where nobody else is seen waiting. */
static const double spread_in_a_crowd = 1.5, spread_alone = 5, crowd = 2;

/* A queue that never empties leaves no spread. But storage on a local network takes about the first
 * of these, and the second only when it is overloaded. */
static const double usual_round_trip = 0.002, dire_round_trip = 0.015;

/* A long wait for a lock may be for its holder, and a close is often answered by the client. */
static bool is_small_request(enum activity kind, const struct calls *calls)
{
    return kind != ACT_READ_STREAM && kind != ACT_SYNC && kind != ACT_CLOSE && kind != ACT_LOCK &&
           ratio((double)calls->slow_bytes, (double)calls->slow_count) < SMALL_REQUEST;
}

/* False if too few calls went to the server. */
static bool measure(const struct calls *calls, double *unloaded, double *mean)
{
    double count = 0;
    unsigned first = latency_bucket((uint64_t)(least_round_trip * 1e6));
    for (unsigned bucket = first; bucket < LATENCY_BUCKETS; bucket++)
        count += (double)calls->buckets[bucket];
    double lucky = fmax(lucky_calls, count * lucky_share);
    for (unsigned bucket = first; bucket < LATENCY_BUCKETS && lucky > 0; bucket++) {
        lucky -= (double)calls->buckets[bucket];
        *unloaded = (double)latency_bucket_start(bucket) / 1e6;
    }
    *mean = ratio(calls->slow_seconds, count);
    return count >= LEAST_CALLS && *mean > 0;
}

/* A queue delays every kind of request, so the geometric mean of their spreads must be wide. Its
 * length shows best in the kind that takes the fewest round trips, whose spread is the widest. */
struct queueing queueing_in(const struct record *record)
{
    struct queueing widest = {0};
    struct queueing quickest = {0};
    double seconds = 0;
    double spread = 0;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++) {
        const struct calls *calls = &record->calls[kind];
        struct queueing own = {.kind = kind};
        if (!is_small_request(kind, calls) || !measure(calls, &own.unloaded, &own.mean))
            continue;
        own.share = own.mean < least_mean ? 0 : fmax(0, 1 - own.unloaded / own.mean);
        seconds += calls->slow_seconds;
        spread += own.share > 0 ? log(own.mean / own.unloaded) * calls->slow_seconds : 0;
        if (own.share > widest.share && record->seconds[kind] > record->elapsed / 10)
            widest = own;
        if (quickest.mean <= 0 || own.mean < quickest.mean)
            quickest = (struct queueing){1 - usual_round_trip / own.mean, kind, 0, own.mean};
    }
    double waited = storage_seconds(record->thread_seconds);
    double waiters = record->work.other_waiters + ratio(waited, record->elapsed) - 1;
    if (seconds < (waited - record->thread_seconds[ACT_LOCK]) / 4)
        return (struct queueing){0};
    if (widest.share > 0.5 &&
        exp(ratio(spread, seconds)) >= (waiters >= crowd ? spread_in_a_crowd : spread_alone))
        return widest;
    return record->work.other_waiters > crowd && quickest.mean >= dire_round_trip
               ? quickest
               : (struct queueing){0};
}
