/* The rules on a storage, or a way to it, that is slow for every call. */
#include "why/time_pool.h"

#include "util/units.h"

#include <math.h>
#include <string.h>

enum { LEAST_CALLS = 20, SMALL_REQUEST = 256 * 1024 };

/* In seconds. An answer faster than the first came from the client's cache, and a storage whose
 * mean is below the second has no queue. */
static const double least_round_trip = 0.0005, least_mean = 0.004;

/* The fastest calls are taken to have found the queue empty: this share of them, and at least this
 * many. */
static const double fastest_share = 0.01, fastest_calls = 2;

/* The ratio of the mean latency to the least that shows a queue. Latencies also spread without one,
 * since a call can take several round trips, and a server answers some from memory and others from
 * disk. So more is needed if fewer than `many_waiters` are seen waiting. */
static const double spread_among_many = 1.5, spread_alone = 5, many_waiters = 2;

/* A queue that never empties leaves no spread. But storage on a local network usually takes about
 * the first of these, in seconds, and the second only when it is overloaded. */
static const double usual_round_trip = 0.002, overloaded_round_trip = 0.015;

/* Whether the calls' latency is that of a round trip. A long wait for a lock may be for its holder,
 * and a close is often answered by the client. */
static bool is_small_request(enum activity kind, const struct calls *calls)
{
    return kind != ACT_READ_STREAM && kind != ACT_SYNC && kind != ACT_CLOSE && kind != ACT_LOCK &&
           ratio((double)calls->slow_bytes, (double)calls->slow_count) < SMALL_REQUEST;
}

/* Whether enough calls went to the server to judge by. If so, it gives their latencies. The mean is
 * not allowed far above the median, so that a few pauses do not pass for a queue. */
static bool has_latencies(const struct calls *calls, double *unloaded, double *mean)
{
    struct calls asked = *calls;
    unsigned first = latency_bucket((uint64_t)(least_round_trip * 1e6));
    memset(asked.buckets, 0, first * sizeof *asked.buckets);
    double count = 0;
    for (unsigned bucket = first; bucket < LATENCY_BUCKETS; bucket++)
        count += (double)calls->buckets[bucket];
    double fastest = fmax(fastest_calls, count * fastest_share);
    for (unsigned bucket = first; bucket < LATENCY_BUCKETS && fastest > 0; bucket++) {
        fastest -= (double)calls->buckets[bucket];
        *unloaded = (double)latency_bucket_start(bucket) / 1e6;
    }
    *mean = fmin(ratio(calls->slow_seconds, count), 1.5 * calls_quantile(&asked, 0.5));
    return count >= LEAST_CALLS && *mean > 0;
}

/* The counters of a mount, or NULL. */
static const struct nfs_mount *nfs_at(const struct record *record, const char *mount)
{
    for (const struct nfs_mount *at = record->nfs; at < record->nfs + record->nfs_count; at++)
        if (strcmp(at->mount, mount) == 0 && at->all.requests >= LEAST_CALLS)
            return at;
    return NULL;
}

/* Those of the mount with the most waiting, or NULL. */
static const struct nfs_mount *main_nfs(const struct record *record)
{
    struct finding most = {0};
    finding_locate_storage(&most, record);
    return nfs_at(record, most.location.mount);
}

static double per_request(double seconds, const struct nfs_times *times)
{
    return ratio(seconds, (double)times->requests);
}

/* One call can be several requests, or none, and can wait in this node. So on NFS the server's own
 * times must show the queue too. */
static bool counters_allow(const struct record *record, double spread)
{
    const struct nfs_mount *nfs = main_nfs(record);
    if (!nfs || nfs->small.requests < LEAST_CALLS)
        return true;
    double mean = per_request(nfs->small.server, &nfs->small);
    return spread > 0 ? mean >= least_mean && nfs->best_round_trip > 0 &&
                            mean >= spread * nfs->best_round_trip
                      : mean >= overloaded_round_trip;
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
        if (!is_small_request(kind, calls) || !has_latencies(calls, &own.unloaded, &own.mean))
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
    double needed = waiters >= many_waiters ? spread_among_many : spread_alone;
    if (widest.share > 0.5 && exp(ratio(spread, seconds)) >= needed &&
        counters_allow(record, needed))
        return widest;
    return record->work.other_waiters > many_waiters && quickest.mean >= overloaded_round_trip &&
                   counters_allow(record, 0)
               ? quickest
               : (struct queueing){0};
}

/* Takes `share` of the waits on the NFS mount, or only of those that move no data. */
static struct finding *take_on_mount(struct time_pool *pool, const struct nfs_mount *nfs,
                                     const char *cause, const char *summary, double share,
                                     bool only_small)
{
    const struct record *record = pool->record;
    double taken[ACT_COUNT] = {0};
    double on_mount = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++)
        if (strcmp(at->location.mount, nfs->mount) == 0)
            on_mount += storage_seconds(at->seconds);
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        if (!only_small || kind <= ACT_CHANGE || (kind == ACT_LOCK && !locks_were_held(record)))
            taken[kind] = share * fmin(1, ratio(on_mount, storage_seconds(record->seconds)));
    return pool_take(pool, cause, summary, taken);
}

void rule_retransmissions(struct time_pool *pool)
{
    const struct nfs_mount *nfs = main_nfs(pool->record);
    double share = nfs ? fmin(1, ratio(nfs->resending, nfs->all.queue + nfs->all.server)) : 0;
    if (!nfs || share < 0.1)
        return;
    struct finding *finding = take_on_mount(pool, nfs, "retransmissions",
                                            "NFS requests that had to be sent again", share, false);
    append(finding->evidence, "%s requests were sent again, after %s without an answer in all.",
           format_count(nfs->all.resent).text, format_seconds(nfs->resending).text);
    append(finding->advice, "The connection broke, or the network or the server dropped requests. "
                            "Tell the administrator, and say when.");
    finding_suggest_probe(finding);
}

void rule_client_queue(struct time_pool *pool)
{
    const struct nfs_mount *nfs = main_nfs(pool->record);
    double share = nfs ? ratio(nfs->small.queue, nfs->small.queue + nfs->small.server) : 0;
    if (!nfs || share < 0.5 || per_request(nfs->small.queue, &nfs->small) < usual_round_trip)
        return;
    struct finding *finding = take_on_mount(
        pool, nfs, "client-queue", "requests that queued in this node's NFS client", share, true);
    append(finding->evidence,
           "Its requests for names and locks waited %s each before they were sent.",
           format_latency(per_request(nfs->small.queue, &nfs->small)).text);
    advise_cache(pool, finding, "make fewer requests from this node",
                 "run fewer jobs on this node, or ask its administrator for more connections to "
                 "the server (the mount option nconnect)");
}

void rule_no_answer(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double taken[ACT_COUNT] = {0};
    if (record->work.stalled <= 0)
        return;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++) {
        double taken_before = record->seconds[kind] - pool->left[kind];
        taken[kind] =
            fmin(1, ratio(fmax(0, record->stalls[kind] - taken_before), pool->left[kind]));
    }
    struct finding *finding =
        pool_take(pool, "storage-saturated", "a storage that did not answer", taken);
    append(finding->evidence, "A single call got no answer for %s.",
           format_seconds(record->work.longest_stall).text);
    append(finding->advice,
           "The server was down, overloaded or fetching from tape. Tell its administrator.");
    finding_suggest_probe(finding);
}

void rule_overload(struct time_pool *pool)
{
    const struct record *record = pool->record;
    struct queueing queueing = queueing_in(record);
    double taken[ACT_COUNT] = {0};
    for (enum activity activity = 0; activity <= ACT_FAULT; activity++)
        taken[activity] = activity == ACT_LOCK && locks_were_held(record) ? 0 : queueing.share;
    if (queueing.share <= 0)
        return;
    struct finding *finding =
        pool_take(pool, "storage-saturated", "queueing for a storage that is overloaded", taken);
    if (queueing.unloaded > 0)
        append(finding->evidence, "Its fastest %s took %s, but the average one %s.",
               activity_label(queueing.kind), format_latency(queueing.unloaded).text,
               format_latency(queueing.mean).text);
    else
        append(finding->evidence,
               "Even its %s took %s each, which is overload unless the server is far away.",
               activity_label(queueing.kind), format_latency(queueing.mean).text);
    if (record->work.other_waiters >= 0.5)
        append(finding->evidence, " %.0f other processes on this node were waiting too.",
               fmax(1, record->work.other_waiters));
    if (*finding->advice)
        return;
    append(finding->advice, "Run fewer such jobs at once, as %%4 does in Slurm's --array=1-100%%4, "
                            "and tell the storage's administrator. ");
    if (finding->location.remote && pool->estimate.gains) {
        append(finding->advice, "Under hither each node reads its data once.");
        finding->remedy = REMEDY_RUN;
    } else {
        append(finding->advice, "Fewer and larger files make fewer requests.");
        finding_suggest_probe(finding);
    }
}

/* The job's own rate must be near what parallel readers got after it. If it is far above that, the
 * two were not of the same bytes. */
void rule_bandwidth(struct time_pool *pool)
{
    const struct record *record = pool->record;
    const struct bandwidth *storage = &record->outlook.storage;
    double seconds = reading_seconds(record);
    double bytes = remote_bytes_used(record);
    double share = ratio(ratio(bytes, storage->rate), seconds);
    if (!storage->is_limit || share < 0.6 || ratio(bytes, record->elapsed) > 2 * storage->rate)
        return;
    share = fmin(1, share);
    struct finding *finding =
        pool_take(pool, "storage-saturated", "a storage that delivers no faster",
                  (shares){[ACT_READ_SMALL] = share,
                           [ACT_READ_RANDOM] = share,
                           [ACT_READ_STREAM] = share,
                           [ACT_FAULT] = share});
    append(finding->evidence, "It waited %s for %s. Afterwards, %d readers together got only %s/s.",
           format_seconds(seconds).text, format_size(as_count(bytes)).text, BANDWIDTH_READERS,
           format_size(as_count(storage->rate)).text);
    if (*finding->advice)
        return;
    append(finding->advice,
           "The share is throttled, or its link is full, so more readers will not help. Read less, "
           "as with compression, or ask for a higher limit.");
    if (record->outlook.cache_room < as_count(bytes)) {
        finding_suggest_probe(finding);
        return;
    }
    append(finding->advice, " Under hither, later runs on this node need not read it again.");
    finding->remedy = REMEDY_RUN;
}

void cite_nfs(const struct record *record, struct report *report)
{
    for (struct finding *at = report->findings; at < report->findings + report->finding_count;
         at++) {
        const struct nfs_mount *nfs = nfs_at(record, at->location.mount);
        if (!nfs)
            continue;
        append(
            at->evidence,
            " The mount counted %s NFS requests from this node. Each spent %s at the server and "
            "on the network, and %s in the node's queue. %s were sent again.",
            format_count(nfs->all.requests).text,
            format_latency(per_request(nfs->all.server, &nfs->all)).text,
            format_latency(per_request(fmax(0, nfs->all.queue - nfs->resending), &nfs->all)).text,
            nfs->all.resent ? format_count(nfs->all.resent).text : "None");
        return;
    }
}
