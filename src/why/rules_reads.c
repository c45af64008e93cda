/* The rules on why a job waited to open, read and lock its files. */
#include "why/time_pool.h"

#include "util/units.h"

#include <inttypes.h>
#include <math.h>

enum { LEAST_CHURN = 16 * 1024 * 1024, MANY_STREAMS = 8 };

/* A lock that takes this many seconds was held by another process, since no round trip takes so
 * long. */
static const double held_lock = 0.1;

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

void rule_memory_thrash(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double share = thrashing_share(record);
    double in_kernel = ratio(record->cpu.system, record->cpu.user + record->cpu.system);
    struct finding *finding =
        pool_take(pool, "memory-thrash", "reading again what did not fit in memory",
                  (shares){[ACT_READ_SMALL] = share,
                           [ACT_READ_RANDOM] = share,
                           [ACT_READ_STREAM] = share,
                           [ACT_FAULT] = share,
                           [ACT_COMPUTE] = share * in_kernel});
    append(finding->evidence, "With %s of memory, %s was pushed out and then needed again.",
           format_size(record->memory.limit).text, format_size(record->memory.refaulted).text);
    append(finding->advice,
           "Give it more memory, which the cache of its files counts against, as with Slurm's "
           "--mem=%" PRIu64 "M. ",
           record->memory.limit / (1 << 20) * 2);
    advise_cache(pool, finding, "keep the data on this node's disk",
                 "work through the data in parts that fit");
}

/* The first read of a file, and the loading of a library, come with its open. */
void rule_slow_opens(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double code = fmin(1, ratio(record->work.code_faults, record->seconds[ACT_FAULT]));
    bool opens_matter = part_seconds(record->seconds, PART_OPENS) > record->work.code_faults / 4;
    struct finding *finding = pool_take(pool, "slow-opens", "opening and looking up files",
                                        (shares){[ACT_OPEN] = 1,
                                                 [ACT_LOOKUP] = 1,
                                                 [ACT_LIST] = 1,
                                                 [ACT_CLOSE] = 1,
                                                 [ACT_READ_SMALL] = 1,
                                                 [ACT_FAULT] = opens_matter * code});
    if (finding->parts[PART_READS] + finding->parts[PART_FAULTS] > finding->seconds / 5)
        finding->summary = "opening files and reading their first bytes";
    cite_calls(finding, record, ACT_OPEN, "opens");
    cite_calls(finding, record, ACT_LOOKUP, "lookups");
    cite_calls(finding, record, ACT_READ_SMALL, "reads");
    cite_calls(finding, record, ACT_CLOSE, "closes");
    cite_samples(finding, record, "opening or looking up a file");
    if (opens_matter && record->work.code_faults > finding->seconds / 10)
        append(finding->evidence, " Loading code took %s.",
               format_seconds(record->work.code_faults).text);
    if (pool->record->seconds[ACT_LIST] > finding->seconds / 5)
        append(finding->evidence, " Listing folders took %s.",
               format_seconds(record->seconds[ACT_LIST]).text);
    const struct calls *calls = record->calls;
    uint64_t missing = calls[ACT_OPEN].missing_count + calls[ACT_LOOKUP].missing_count;
    bool in_vain = missing > (calls[ACT_OPEN].slow_count + calls[ACT_LOOKUP].slow_count) / 2;
    bool only_names =
        record->seconds[ACT_LOOKUP] + record->seconds[ACT_LIST] > finding->seconds * 0.8;
    if (in_vain)
        append(finding->evidence, " %s of those were for names that do not exist.",
               format_count(missing).text);
    advise_cache(pool, finding,
                 only_names ? "answer for those names on this node" : "keep the files on this node",
                 in_vain      ? "list each folder once, and look for the names in that list"
                 : only_names ? "list the files once and keep the list, or look at several at once"
                 : !finding->location.remote
                     ? "keep files open, or put many small ones into one"
                     : "keep files open, or put many small ones into one with 'hither pack' "
                       "and read them from 'hither stage --tree'");
}

void rule_random_reads(struct time_pool *pool)
{
    struct finding *finding = pool_take(pool, "random-reads", "reading here and there in files",
                                        (shares){[ACT_READ_RANDOM] = 1});
    cite_calls(finding, pool->record, ACT_READ_RANDOM, "reads");
    cite_samples(finding, pool->record, "reading after a jump");
    advise_cache(pool, finding, "fetch the files whole, in parallel",
                 "read in order, in larger pieces, or with more workers");
}

void rule_single_stream(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double seconds = reading_seconds(record);
    double streams = ratio(part_seconds(record->thread_seconds, PART_READS), seconds);
    double bytes = (double)record->work.read_bytes;
    /* Where the bandwidth was measured, rule_bandwidth has judged by that. */
    bool many = streams >= MANY_STREAMS && !record->sped_up && record->outlook.storage.rate <= 0;
    if (pool->left[ACT_READ_STREAM] < record->elapsed / 100)
        return;
    const char *cause = many ? "storage-saturated" : "single-stream";
    const struct finding *known = finding_named(pool->report, cause);
    struct finding earlier = known ? *known : (struct finding){0};
    struct finding *finding = pool_take(pool, cause,
                                        record->sped_up ? "waiting for its data to be fetched"
                                        : many          ? "reading as fast as the storage delivers"
                                                        : "reading in a row, one request at a time",
                                        (shares){[ACT_READ_STREAM] = 1});
    append(finding->evidence, "It read %s and waited %s for that, with %.0f reader%s at a time.",
           format_size(as_count(bytes)).text, format_seconds(seconds).text, fmax(1, streams),
           streams < 1.5 ? "" : "s");
    /* Bulk writes have this cause too. The larger part decides the advice and its directory. */
    if (earlier.seconds > finding->seconds / 2) {
        finding->location = earlier.location;
        return;
    }
    *finding->advice = *finding->command = '\0';
    finding->remedy = REMEDY_NONE;
    if (many)
        advise_cache(pool, finding, "keep the data on this node for the next pass",
                     "read less, as with compression");
    else
        advise_cache(pool, finding, "read ahead in parallel", "read several parts at once");
}

void rule_page_faults(struct time_pool *pool)
{
    const struct record *record = pool->record;
    struct finding *finding =
        pool_take(pool, "page-faults", "page faults on mapped files", (shares){[ACT_FAULT] = 1});
    double faults = (double)record->work.major_faults;
    if (faults > 0)
        append(finding->evidence, "%s faults waited %s each%s.",
               format_count(record->work.major_faults).text,
               format_latency(record->thread_seconds[ACT_FAULT] / faults).text,
               record->work.code_faults > finding->seconds / 2 ? ", mostly for program code" : "");
    cite_samples(finding, record, "in a page fault");
    bool is_code = record->work.code_faults > finding->seconds / 2;
    advise_cache(pool, finding, "map a local copy",
                 is_code
                     ? "start fewer programs, since each has to load its code"
                     : "read the file once in order before using it, or turn its read-ahead on");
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

void rule_lock_wait(struct time_pool *pool)
{
    struct finding *finding = pool_take(pool, "lock-wait", "file locks", (shares){[ACT_LOCK] = 1});
    cite_calls(finding, pool->record, ACT_LOCK, "lock calls");
    cite_samples(finding, pool->record, "waiting for a lock");
    if (finding->location.remote && !locks_were_held(pool->record)) {
        append(finding->evidence, " Each is a round trip to the server.");
        bool is_database = database_lock_share(pool->record) > 0.5;
        advise_cache(pool, finding,
                     is_database ? "answer a SQLite reader's locks on this node" : NULL,
                     "hold one lock or transaction over many reads");
        return;
    }
    append(finding->evidence, " Another process held the lock.");
    append(finding->advice, "Find the holder, and give each job a file of its own if you can.");
    append(finding->command, "lslocks");
}
