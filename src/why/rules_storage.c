/* The rules on why a job waited for its files. */
#include "why/rules.h"

#include "util/quote.h"
#include "util/units.h"

#include <inttypes.h>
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

/* Whether enough calls went to the server to judge by. If so, it gives their latencies. */
static bool has_latencies(const struct calls *calls, double *unloaded, double *mean)
{
    double count = 0;
    unsigned first = latency_bucket((uint64_t)(least_round_trip * 1e6));
    for (unsigned bucket = first; bucket < LATENCY_BUCKETS; bucket++)
        count += (double)calls->buckets[bucket];
    double fastest = fmax(fastest_calls, count * fastest_share);
    for (unsigned bucket = first; bucket < LATENCY_BUCKETS && fastest > 0; bucket++) {
        fastest -= (double)calls->buckets[bucket];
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
    if (widest.share > 0.5 &&
        exp(ratio(spread, seconds)) >= (waiters >= many_waiters ? spread_among_many : spread_alone))
        return widest;
    return record->work.other_waiters > many_waiters && quickest.mean >= overloaded_round_trip
               ? quickest
               : (struct queueing){0};
}

enum { LEAST_CHURN = 16 * 1024 * 1024, MANY_STREAMS = 8, LARGE_WRITE = 64 * 1024 };

/* A lock that takes this many seconds was held by another process, since no round trip takes so
 * long. */
static const double held_lock = 0.1;

/* What the rules work on, one after another. */
struct time_pool {
    const struct record *record;
    double left[ACT_COUNT]; /* the seconds that no finding has taken, so that none counts twice */
    struct report *report;
};

typedef const double shares[ACT_COUNT];

/* Makes a finding that takes a share of what is left of each activity. */
static struct finding *take(struct time_pool *pool, const char *cause, const char *summary,
                            shares taken)
{
    double seconds = 0;
    double weights[ACT_COUNT];
    for (enum activity activity = 0; activity < ACT_COUNT; activity++) {
        seconds += pool->left[activity] * taken[activity];
        pool->left[activity] *= 1 - taken[activity];
        /* Every wait has a small weight, since the meter may have moved seconds to a kind that no
         * sample found in any directory. */
        weights[activity] = taken[activity] + (activity <= ACT_FAULT ? 0.01 : 0);
    }
    struct finding *finding = finding_add(pool->report, cause, seconds, summary);
    (void)dirs_blame(pool->record, weights, &finding->location);
    return finding;
}

/* Adds evidence such as "1,200 opens waited 2.1 ms each", unless that kind hardly matters. */
static void cite_calls(struct finding *finding, const struct record *record, enum activity kind,
                       const char *name)
{
    const struct calls *calls = &record->calls[kind];
    if (calls->slow_count < 2 || record->seconds[kind] < finding->seconds / 25)
        return;
    size_t length = strlen(finding->evidence);
    if (length)
        finding->evidence[length - 1] = ';';
    append(finding->evidence, "%s%s %s", length ? " " : "", format_count(calls->slow_count).text,
           name);
    if (calls->slow_bytes)
        append(finding->evidence, " of %s",
               format_size(calls->slow_bytes / calls->slow_count).text);
    append(finding->evidence, " waited %s each.",
           format_latency(calls->slow_seconds / (double)calls->slow_count).text);
}

/* Gives the samples as evidence, if no timed calls have been given. */
static void cite_samples(struct finding *finding, const struct record *record, const char *doing)
{
    if (!*finding->evidence)
        append(finding->evidence, "It was found %s in %d%% of the looks at it.", doing,
               percent(finding->seconds, record->elapsed));
}

/* Gives the advice `otherwise`. Before it comes `hither run`, which would do what `cached` says, if
 * that would help. */
static void advise_cache(const struct time_pool *pool, struct finding *finding, const char *cached,
                         const char *otherwise)
{
    if (finding->location.remote && pool->report->predicted > 0) {
        append(finding->advice, "Let hither %s. Or %s.", cached, otherwise);
        finding_rerun(finding, "hither run --", pool->record->command);
        return;
    }
    append(finding->advice, "%c%s.", *otherwise - 'a' + 'A', otherwise + 1);
    if (pool->record->sped_up)
        append(finding->advice, " A second run on this node finds the cache filled.");
    finding_suggest_probe(finding);
}

static void no_answer(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double taken[ACT_COUNT] = {0};
    double waited =
        storage_seconds(record->seconds) - record->seconds[ACT_LOCK] - record->seconds[ACT_SYNC];
    if (record->work.stalled < record->elapsed / 10)
        return;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        taken[kind] =
            kind == ACT_LOCK || kind == ACT_SYNC ? 0 : fmin(1, ratio(record->work.stalled, waited));
    struct finding *finding =
        take(pool, "storage-saturated", "a storage that did not answer", taken);
    append(finding->evidence, "A single call got no answer for %s.",
           format_seconds(record->work.longest_stall).text);
    append(finding->advice,
           "The server is down, overloaded or fetching from tape. Tell its administrator.");
    finding_suggest_probe(finding);
}

double thrashing_share(const struct record *record)
{
    const struct record_memory *memory = &record->memory;
    double again = fmin((double)memory->refaulted, (double)memory->evicted);
    /* Whatever came in has pushed as much out, once the memory was full. */
    double all =
        (double)memory->evicted + (record->mode == MODE_ATTACHED ? 0 : (double)memory->limit);
    double share = again < LEAST_CHURN ? 0 : ratio(again, all);
    return share < 0.25 ? 0 : share;
}

static void memory_thrash(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double share = thrashing_share(record);
    double in_kernel = ratio(record->cpu.system, record->cpu.user + record->cpu.system);
    struct finding *finding =
        take(pool, "memory-thrash", "reading again what did not fit in memory",
             (shares){[ACT_READ_SMALL] = share,
                      [ACT_READ_RANDOM] = share,
                      [ACT_READ_STREAM] = share,
                      [ACT_FAULT] = share,
                      [ACT_COMPUTE] = share * in_kernel});
    append(finding->evidence, "With %s of memory, %s was pushed out and then needed again.",
           format_size(record->memory.limit).text, format_size(record->memory.refaulted).text);
    append(finding->advice, "Give it more memory, which the cache of its files counts against, or "
                            "work through the data in parts that fit.");
    append(finding->command, "sbatch --mem=%" PRIu64 "M SCRIPT",
           record->memory.limit / (1 << 20) * 2);
}

static void storage_saturated(struct time_pool *pool)
{
    const struct record *record = pool->record;
    struct queueing queueing = queueing_in(record);
    double taken[ACT_COUNT] = {0};
    for (enum activity activity = 0; activity <= ACT_FAULT; activity++)
        taken[activity] = activity == ACT_LOCK && locks_were_held(record) ? 0 : queueing.share;
    if (queueing.share <= 0)
        return;
    struct finding *finding =
        take(pool, "storage-saturated", "queueing for a storage that is overloaded", taken);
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
    append(finding->advice, "Run fewer such jobs at once, and tell the storage's administrator. ");
    if (finding->location.remote && pool->report->predicted > 0) {
        append(finding->advice, "Under hither each node reads its data once.");
        finding_rerun(finding, "hither run --", record->command);
    } else {
        append(finding->advice, "Fewer and larger files make fewer requests.");
        append(finding->command, "scontrol update job JOB ArrayTaskThrottle=4");
    }
}

/* The share of the opens and lookups that belongs to writing. A program looks a name up before it
 * creates the file, and that is part of what a new file costs. */
static double share_for_writing(const struct record *record)
{
    double writing = 0;
    double all = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
        double opens = part_seconds(at->seconds, PART_OPENS);
        all += opens;
        writing += fmin(opens, 2 * at->seconds[ACT_CHANGE]);
    }
    return ratio(writing, all);
}

static void try_output(struct finding *finding)
{
    append(finding->command, "hither run --output %s -- COMMAND {output}",
           show_word(finding->location.path).text);
}

static void advise_on_writing(const struct time_pool *pool, struct finding *finding, bool in_bulk)
{
    bool only_names = pool->record->seconds[ACT_WRITE] < finding->seconds / 50;
    if (in_bulk) {
        append(finding->advice, "Write several files at once, or compress the output.");
    } else if (only_names) {
        finding->summary = "creating, renaming and removing files";
        append(finding->advice, "Work on several files at once, as xargs -P does, or keep fewer.");
    } else if (finding->location.remote) {
        append(finding->advice,
               "Have it write to {output}, a local folder that hither uploads in parallel, "
               "or as one file if you name a .zip.");
        try_output(finding);
    } else {
        append(finding->advice, "Write fewer and larger files, through a larger buffer.");
    }
    finding_suggest_probe(finding);
}

static void small_writes(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double lookups = share_for_writing(record);
    double piece =
        (double)record->work.written_bytes / fmax(1, (double)record->calls[ACT_WRITE].count);
    bool in_bulk =
        piece >= LARGE_WRITE && record->seconds[ACT_WRITE] > 4 * record->seconds[ACT_CHANGE];
    struct finding *finding =
        take(pool, in_bulk ? "single-stream" : "small-writes",
             in_bulk ? "writing in one stream" : "creating files and writing in small pieces",
             (shares){[ACT_WRITE] = 1,
                      [ACT_CHANGE] = 1,
                      [ACT_OPEN] = lookups,
                      [ACT_LOOKUP] = lookups,
                      [ACT_CLOSE] = lookups});
    cite_calls(finding, record, ACT_CHANGE, "creates, renames and removes");
    cite_calls(finding, record, ACT_WRITE, "writes");
    if (lookups > 0.5)
        cite_calls(finding, record, ACT_LOOKUP, "lookups");
    cite_samples(finding, record, "writing");
    advise_on_writing(pool, finding, in_bulk);
}

/* The first read of a file, and the loading of a library, come with its open. */
static void slow_opens(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double code = fmin(1, ratio(record->work.code_faults, record->seconds[ACT_FAULT]));
    bool opens_matter = part_seconds(record->seconds, PART_OPENS) > record->work.code_faults / 4;
    struct finding *finding = take(pool, "slow-opens", "opening and looking up files",
                                   (shares){[ACT_OPEN] = 1,
                                            [ACT_LOOKUP] = 1,
                                            [ACT_CLOSE] = 1,
                                            [ACT_READ_SMALL] = 1,
                                            [ACT_FAULT] = opens_matter * code});
    cite_calls(finding, record, ACT_OPEN, "opens");
    cite_calls(finding, record, ACT_LOOKUP, "lookups");
    cite_calls(finding, record, ACT_READ_SMALL, "reads");
    cite_calls(finding, record, ACT_CLOSE, "closes");
    cite_samples(finding, record, "opening or looking up a file");
    if (opens_matter && record->work.code_faults > finding->seconds / 10)
        append(finding->evidence, " Loading code took %s.",
               format_seconds(record->work.code_faults).text);
    double futile =
        record->calls[ACT_OPEN].futile_seconds + record->calls[ACT_LOOKUP].futile_seconds;
    bool in_vain = futile > part_seconds(record->thread_seconds, PART_OPENS) / 2;
    bool only_lookups = record->seconds[ACT_LOOKUP] > finding->seconds * 0.8;
    if (in_vain)
        append(finding->evidence, " Most were for folders, or for files that do not exist.");
    advise_cache(
        pool, finding, "keep the files on this node",
        in_vain ? "walk fewer folders, and take this storage out of search paths such as PYTHONPATH"
        : only_lookups ? "list the files once and keep the list, or look at several at once"
        : !finding->location.remote
            ? "keep files open, or put many small ones into one"
            : "keep files open, or put many small ones into one with 'hither pack' "
              "and read them from 'hither stage --tree'");
}

static void random_reads(struct time_pool *pool)
{
    struct finding *finding = take(pool, "random-reads", "reading here and there in files",
                                   (shares){[ACT_READ_RANDOM] = 1});
    cite_calls(finding, pool->record, ACT_READ_RANDOM, "reads");
    cite_samples(finding, pool->record, "reading after a jump");
    advise_cache(pool, finding, "fetch the files whole, in parallel",
                 "read in order, in larger pieces, or with more workers");
}

static void single_stream(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double seconds = part_seconds(record->seconds, PART_READS);
    double streams = ratio(part_seconds(record->thread_seconds, PART_READS), seconds);
    double rate = ratio((double)record->work.read_bytes, seconds + record->seconds[ACT_COMPUTE]);
    bool many = streams >= MANY_STREAMS && !record->sped_up;
    if (pool->left[ACT_READ_STREAM] < record->elapsed / 100)
        return;
    struct finding *finding = take(pool, many ? "storage-saturated" : "single-stream",
                                   record->sped_up ? "waiting for its data to be fetched"
                                   : many          ? "reading as fast as the storage delivers"
                                                   : "reading in a row, one request at a time",
                                   (shares){[ACT_READ_STREAM] = 1});
    append(finding->evidence, "%s came at %s/s, to %.0f reader%s at a time.",
           format_size(record->work.read_bytes).text, format_size(as_count(rate)).text,
           fmax(1, streams), streams < 1.5 ? "" : "s");
    if (*finding->advice)
        return;
    if (many)
        advise_cache(pool, finding, "keep the data on this node for the next pass",
                     "read less, as with compression");
    else
        advise_cache(pool, finding, "read ahead in parallel", "read several parts at once");
}

static void page_faults(struct time_pool *pool)
{
    const struct record *record = pool->record;
    struct finding *finding =
        take(pool, "page-faults", "page faults on mapped files", (shares){[ACT_FAULT] = 1});
    double faults = (double)record->work.major_faults;
    if (faults > 0)
        append(finding->evidence, "%s faults waited %s each%s.",
               format_count(record->work.major_faults).text,
               format_latency(record->thread_seconds[ACT_FAULT] / faults).text,
               record->work.code_faults > finding->seconds / 2 ? ", mostly for program code" : "");
    cite_samples(finding, record, "in a page fault");
    advise_cache(pool, finding, "map a local copy",
                 "read the file once in order before using it, or turn its read-ahead on");
}

/* Where a job syncs every few writes, as a database does, those writes and its locks are part of
 * what each commit costs. */
static void slow_syncs(struct time_pool *pool)
{
    const struct record *record = pool->record;
    const struct calls *calls = record->calls; /* exact, even if a short job has few samples */
    double writes = calls[ACT_WRITE].slow_seconds + calls[ACT_CHANGE].slow_seconds;
    double commits = calls[ACT_SYNC].slow_seconds > writes / 12 && calls[ACT_SYNC].slow_count >= 10;
    double lookups = commits * share_for_writing(record);
    struct finding *finding = take(pool, "sync", "making each change durable",
                                   (shares){[ACT_SYNC] = 1,
                                            [ACT_WRITE] = commits,
                                            [ACT_CHANGE] = commits,
                                            [ACT_OPEN] = lookups,
                                            [ACT_LOOKUP] = lookups,
                                            [ACT_LOCK] = locks_were_held(record) ? 0 : commits});
    cite_calls(finding, record, ACT_SYNC, "syncs");
    if (commits > 0)
        cite_calls(finding, record, ACT_WRITE, "writes between them");
    cite_samples(finding, record, "syncing");
    append(finding->advice,
           "Sync less often: commit many rows in one transaction, or flush once at "
           "the end.");
    if (finding->location.remote) {
        append(finding->advice,
               " Or, if no other node needs the file meanwhile, have it write to "
               "{output}, a local folder. That is durable once hither has uploaded it.");
        try_output(finding);
    } else {
        append(finding->advice, " Or keep the file on a local disk while it is written.");
    }
    finding_suggest_probe(finding);
}

bool locks_were_held(const struct record *record)
{
    const struct calls *locks = &record->calls[ACT_LOCK];
    if (record->work.refused_locks >= LEAST_REFUSALS &&
        record->thread_seconds[ACT_LOCK] > 2 * locks->slow_seconds)
        return true;
    if (locks->slow_count)
        return locks->slow_seconds / (double)locks->slow_count > held_lock;
    /* With no timings, go by the reads: a job that gets its locks at once reads between them. */
    return ratio(record->thread_seconds[ACT_LOCK],
                 (double)record->calls[ACT_READ_SMALL].count + 1) > held_lock;
}

static void lock_wait(struct time_pool *pool)
{
    struct finding *finding = take(pool, "lock-wait", "file locks", (shares){[ACT_LOCK] = 1});
    cite_calls(finding, pool->record, ACT_LOCK, "lock calls");
    cite_samples(finding, pool->record, "waiting for a lock");
    if (finding->location.remote && !locks_were_held(pool->record)) {
        append(finding->evidence, " Each is a round trip to the server.");
        advise_cache(pool, finding, "answer a SQLite reader's locks on this node",
                     "hold one lock or transaction over many reads");
        return;
    }
    append(finding->evidence, " Another process held the lock.");
    append(finding->advice, "Find the holder, and give each job a file of its own if you can.");
    append(finding->command, "lslocks");
}

void rules_of_storage(const struct record *record, struct report *report)
{
    /* Causes that slow all calls take their seconds before those that concern one kind of call. */
    static void (*const rules[])(struct time_pool *) = {
        no_answer,  memory_thrash, storage_saturated, slow_syncs,  small_writes,
        slow_opens, random_reads,  single_stream,     page_faults, lock_wait,
    };
    struct time_pool pool = {.record = record, .report = report};
    memcpy(pool.left, record->seconds, sizeof pool.left);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        rules[i](&pool);
}
