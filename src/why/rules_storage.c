/* Why a job waited for its files. */
#include "util/quote.h"
#include "util/units.h"
#include "why/queueing.h"
#include "why/rules.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LEAST_CHURN = 16 * 1024 * 1024, MANY_STREAMS = 8, LARGE_WRITE = 64 * 1024 };

/* No round trip to a server takes this many seconds. */
static const double held_lock = 0.1;

struct blame {
    const struct record *record;
    double left[ACT_COUNT]; /* the seconds that no finding has taken, so that none counts twice */
    struct report *report;
    bool remote; /* whether the last finding's directory is */
};

typedef const double shares[ACT_COUNT];

/* Makes a finding of some shares of the seconds that are left. */
static struct finding *take(struct blame *blame, const char *cause, const char *summary,
                            shares taken)
{
    double seconds = 0;
    double weights[ACT_COUNT];
    for (enum activity activity = 0; activity < ACT_COUNT; activity++) {
        seconds += blame->left[activity] * taken[activity];
        blame->left[activity] *= 1 - taken[activity];
        /* The timings may have moved seconds to a kind that no look found in the directory. */
        weights[activity] = taken[activity] + (activity <= ACT_FAULT ? 0.01 : 0);
    }
    struct finding *finding = finding_add(blame->report, cause, seconds, summary);
    blame->remote = finding_place(finding, blame->record, weights);
    return finding;
}

/* Such as "1,200 opens waited 2.1 ms each". A kind that hardly matters is left out. */
static void tell_calls(struct finding *finding, const struct record *record, enum activity kind,
                       const char *name)
{
    const struct calls *calls = &record->calls[kind];
    if (calls->slow_count < 2 || record->seconds[kind] < finding->seconds / 25)
        return;
    size_t length = strlen(finding->evidence);
    if (length)
        finding->evidence[length - 1] = ';';
    tell(finding->evidence, "%s%s %s", length ? " " : "", format_count(calls->slow_count).text,
         name);
    if (calls->slow_bytes)
        tell(finding->evidence, " of %s", format_size(calls->slow_bytes / calls->slow_count).text);
    tell(finding->evidence, " waited %s each.",
         format_latency(calls->slow_seconds / (double)calls->slow_count).text);
}

/* Where no call was timed. */
static void tell_looks(struct finding *finding, const struct record *record, const char *doing)
{
    if (!*finding->evidence)
        tell(finding->evidence, "It was found %s in %d%% of the looks at it.", doing,
             percent(finding->seconds, record->elapsed));
}

/* Advises `hither run` where that applies, and `otherwise` too. */
static void advise_cache(const struct blame *blame, struct finding *finding, const char *cached,
                         const char *otherwise)
{
    if (blame->remote && blame->report->predicted > 0) {
        tell(finding->advice, "Let hither %s. Or %s.", cached, otherwise);
        finding_rerun(finding, blame->record, "hither run --");
        return;
    }
    tell(finding->advice, "%c%s.", *otherwise - 'a' + 'A', otherwise + 1);
    if (blame->record->sped_up)
        tell(finding->advice, " A second run on this node finds the cache filled.");
    finding_show_mount(finding);
}

static void no_answer(struct blame *blame)
{
    const struct record *record = blame->record;
    double taken[ACT_COUNT] = {0};
    double waited =
        storage_seconds(record->seconds) - record->seconds[ACT_LOCK] - record->seconds[ACT_SYNC];
    if (record->work.stalled < record->elapsed / 10)
        return;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++)
        taken[kind] =
            kind == ACT_LOCK || kind == ACT_SYNC ? 0 : fmin(1, ratio(record->work.stalled, waited));
    struct finding *finding =
        take(blame, "storage-saturated", "a storage that did not answer", taken);
    tell(finding->evidence, "A single call got no answer for %s.",
         format_seconds(record->work.longest_stall).text);
    tell(finding->advice,
         "The server is down, overloaded or fetching from tape. Tell its administrator.");
    finding_show_mount(finding);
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

static void memory_thrash(struct blame *blame)
{
    const struct record *record = blame->record;
    double share = thrashing_share(record);
    double in_kernel = ratio(record->cpu.system, record->cpu.user + record->cpu.system);
    struct finding *finding =
        take(blame, "memory-thrash", "reading again what did not fit in memory",
             (shares){[ACT_READ_SMALL] = share,
                      [ACT_READ_RANDOM] = share,
                      [ACT_READ_STREAM] = share,
                      [ACT_FAULT] = share,
                      [ACT_COMPUTE] = share * in_kernel});
    tell(finding->evidence, "With %s of memory, %s was pushed out and then needed again.",
         format_size(record->memory.limit).text, format_size(record->memory.refaulted).text);
    tell(finding->advice, "Give it more memory, which the cache of its files counts against, or "
                          "work through the data in parts that fit.");
    tell(finding->command, "sbatch --mem=%" PRIu64 "M SCRIPT",
         record->memory.limit / (1 << 20) * 2);
}

static void storage_saturated(struct blame *blame)
{
    const struct record *record = blame->record;
    struct queueing queueing = queueing_in(record);
    double taken[ACT_COUNT] = {0};
    for (enum activity activity = 0; activity <= ACT_FAULT; activity++)
        taken[activity] = activity == ACT_LOCK && locks_were_held(record) ? 0 : queueing.share;
    if (queueing.share <= 0)
        return;
    struct finding *finding =
        take(blame, "storage-saturated", "queueing for a storage that is overloaded", taken);
    if (queueing.unloaded > 0)
        tell(finding->evidence, "Its fastest %s took %s, but the average one %s.",
             activity_label(queueing.kind), format_latency(queueing.unloaded).text,
             format_latency(queueing.mean).text);
    else
        tell(finding->evidence,
             "Even its %s took %s each, which is overload unless the server is far away.",
             activity_label(queueing.kind), format_latency(queueing.mean).text);
    if (record->work.other_waiters >= 0.5)
        tell(finding->evidence, " %.0f other processes on this node were waiting too.",
             fmax(1, record->work.other_waiters));
    if (*finding->advice)
        return;
    tell(finding->advice, "Run fewer such jobs at once, and tell the storage's administrator. ");
    if (blame->remote && blame->report->predicted > 0) {
        tell(finding->advice, "Under hither each node reads its data once.");
        finding_rerun(finding, record, "hither run --");
    } else {
        tell(finding->advice, "Fewer and larger files make fewer requests.");
        tell(finding->command, "scontrol update job JOB ArrayTaskThrottle=4");
    }
}

/* A program looks before it creates, and those lookups are part of what a new file costs. */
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
    tell(finding->command, "hither run --output %s -- COMMAND {output}",
         show_word(finding->dir).text);
}

static void advise_on_writing(const struct blame *blame, struct finding *finding, bool in_bulk)
{
    bool only_names = blame->record->seconds[ACT_WRITE] < finding->seconds / 50;
    if (in_bulk) {
        tell(finding->advice, "Write several files at once, or compress the output.");
    } else if (only_names) {
        finding->summary = "creating, renaming and removing files";
        tell(finding->advice, "Work on several files at once, as xargs -P does, or keep fewer.");
    } else if (blame->remote) {
        tell(finding->advice,
             "Have it write to {output}, a local folder that hither ships in parallel, "
             "or as one file if you name a .zip.");
        try_output(finding);
    } else {
        tell(finding->advice, "Write fewer and larger files, through a larger buffer.");
    }
    finding_show_mount(finding);
}

static void small_writes(struct blame *blame)
{
    const struct record *record = blame->record;
    double looks = share_for_writing(record);
    double piece =
        (double)record->work.written_bytes / fmax(1, (double)record->calls[ACT_WRITE].count);
    bool in_bulk =
        piece >= LARGE_WRITE && record->seconds[ACT_WRITE] > 4 * record->seconds[ACT_CHANGE];
    struct finding *finding =
        take(blame, in_bulk ? "single-stream" : "small-writes",
             in_bulk ? "writing in one stream" : "creating files and writing in small pieces",
             (shares){[ACT_WRITE] = 1,
                      [ACT_CHANGE] = 1,
                      [ACT_OPEN] = looks,
                      [ACT_LOOKUP] = looks,
                      [ACT_CLOSE] = looks});
    tell_calls(finding, record, ACT_CHANGE, "creates, renames and removes");
    tell_calls(finding, record, ACT_WRITE, "writes");
    if (looks > 0.5)
        tell_calls(finding, record, ACT_LOOKUP, "lookups");
    tell_looks(finding, record, "writing");
    advise_on_writing(blame, finding, in_bulk);
}

/* The first read of a file, and the loading of a library, come with its open. */
static void slow_opens(struct blame *blame)
{
    const struct record *record = blame->record;
    double code = fmin(1, ratio(record->work.code_faults, record->seconds[ACT_FAULT]));
    bool opens_matter = part_seconds(record->seconds, PART_OPENS) > record->work.code_faults / 4;
    struct finding *finding = take(blame, "slow-opens", "opening and looking up files",
                                   (shares){[ACT_OPEN] = 1,
                                            [ACT_LOOKUP] = 1,
                                            [ACT_CLOSE] = 1,
                                            [ACT_READ_SMALL] = 1,
                                            [ACT_FAULT] = opens_matter * code});
    tell_calls(finding, record, ACT_OPEN, "opens");
    tell_calls(finding, record, ACT_LOOKUP, "lookups");
    tell_calls(finding, record, ACT_READ_SMALL, "reads");
    tell_calls(finding, record, ACT_CLOSE, "closes");
    tell_looks(finding, record, "opening or looking up a file");
    if (opens_matter && record->work.code_faults > finding->seconds / 10)
        tell(finding->evidence, " Loading code took %s.",
             format_seconds(record->work.code_faults).text);
    double futile =
        record->calls[ACT_OPEN].futile_seconds + record->calls[ACT_LOOKUP].futile_seconds;
    bool in_vain = futile > part_seconds(record->thread_seconds, PART_OPENS) / 2;
    bool only_looks = record->seconds[ACT_LOOKUP] > finding->seconds * 0.8;
    if (in_vain)
        tell(finding->evidence, " Most were for folders, or for files that do not exist.");
    advise_cache(
        blame, finding, "keep the files on this node",
        in_vain ? "walk fewer folders, and take this storage out of search paths such as PYTHONPATH"
        : only_looks     ? "list the files once and keep the list, or look at several at once"
        : !blame->remote ? "keep files open, or put many small ones into one"
                         : "keep files open, or put many small ones into one with 'hither pack' "
                           "and read them from 'hither stage --tree'");
}

static void random_reads(struct blame *blame)
{
    struct finding *finding = take(blame, "random-reads", "reading here and there in files",
                                   (shares){[ACT_READ_RANDOM] = 1});
    tell_calls(finding, blame->record, ACT_READ_RANDOM, "reads");
    tell_looks(finding, blame->record, "reading after a jump");
    advise_cache(blame, finding, "fetch the files whole, in parallel",
                 "read in order, in larger pieces, or with more workers");
}

static void single_stream(struct blame *blame)
{
    const struct record *record = blame->record;
    double seconds = part_seconds(record->seconds, PART_READS);
    double streams = ratio(part_seconds(record->thread_seconds, PART_READS), seconds);
    double rate = ratio((double)record->work.read_bytes, seconds + record->seconds[ACT_COMPUTE]);
    bool many = streams >= MANY_STREAMS && !record->sped_up;
    if (blame->left[ACT_READ_STREAM] < record->elapsed / 100)
        return;
    struct finding *finding = take(blame, many ? "storage-saturated" : "single-stream",
                                   record->sped_up ? "waiting for its data to be fetched"
                                   : many          ? "reading as fast as the storage delivers"
                                                   : "reading in a row, one request at a time",
                                   (shares){[ACT_READ_STREAM] = 1});
    tell(finding->evidence, "%s came at %s/s, to %.0f reader%s at a time.",
         format_size(record->work.read_bytes).text, format_size(whole(rate)).text, fmax(1, streams),
         streams < 1.5 ? "" : "s");
    if (*finding->advice)
        return;
    if (many)
        advise_cache(blame, finding, "keep the data on this node for the next pass",
                     "read less, as with compression");
    else
        advise_cache(blame, finding, "read ahead in parallel", "read several parts at once");
}

static void page_faults(struct blame *blame)
{
    const struct record *record = blame->record;
    struct finding *finding =
        take(blame, "page-faults", "page faults on mapped files", (shares){[ACT_FAULT] = 1});
    double faults = (double)record->work.major_faults;
    if (faults > 0)
        tell(finding->evidence, "%s faults waited %s each%s.",
             format_count(record->work.major_faults).text,
             format_latency(record->thread_seconds[ACT_FAULT] / faults).text,
             record->work.code_faults > finding->seconds / 2 ? ", mostly for program code" : "");
    tell_looks(finding, record, "in a page fault");
    advise_cache(blame, finding, "map a local copy",
                 "read the file once in order before using it, or turn its read-ahead on");
}

/* Where a job syncs every few writes, as a database does, those writes and its locks are part of
 * what each commit costs. */
static void slow_syncs(struct blame *blame)
{
    const struct record *record = blame->record;
    const struct calls *calls = record->calls; /* exact, where the looks of a short job are few */
    double writes = calls[ACT_WRITE].slow_seconds + calls[ACT_CHANGE].slow_seconds;
    double commits = calls[ACT_SYNC].slow_seconds > writes / 12 && calls[ACT_SYNC].slow_count >= 10;
    double looks = commits * share_for_writing(record);
    struct finding *finding = take(blame, "sync", "making each change durable",
                                   (shares){[ACT_SYNC] = 1,
                                            [ACT_WRITE] = commits,
                                            [ACT_CHANGE] = commits,
                                            [ACT_OPEN] = looks,
                                            [ACT_LOOKUP] = looks,
                                            [ACT_LOCK] = locks_were_held(record) ? 0 : commits});
    tell_calls(finding, record, ACT_SYNC, "syncs");
    if (commits > 0)
        tell_calls(finding, record, ACT_WRITE, "writes between them");
    tell_looks(finding, record, "syncing");
    tell(finding->advice, "Sync less often: commit many rows in one transaction, or flush once at "
                          "the end.");
    if (blame->remote) {
        tell(finding->advice,
             " Or, if no other node needs the file meanwhile, have it write to "
             "{output}, a local folder. That is durable once hither has shipped it.");
        try_output(finding);
    } else {
        tell(finding->advice, " Or keep the file on a local disk while it is written.");
    }
    finding_show_mount(finding);
}

bool locks_were_held(const struct record *record)
{
    const struct calls *locks = &record->calls[ACT_LOCK];
    if (record->work.refused_locks >= LEAST_REFUSALS &&
        record->thread_seconds[ACT_LOCK] > 2 * locks->slow_seconds)
        return true;
    if (locks->slow_count)
        return locks->slow_seconds / (double)locks->slow_count > held_lock;
    /* Untimed: a job that only passes through locks also gets to read in between. */
    return ratio(record->thread_seconds[ACT_LOCK],
                 (double)record->calls[ACT_READ_SMALL].count + 1) > held_lock;
}

static void lock_wait(struct blame *blame)
{
    struct finding *finding = take(blame, "lock-wait", "file locks", (shares){[ACT_LOCK] = 1});
    tell_calls(finding, blame->record, ACT_LOCK, "lock calls");
    tell_looks(finding, blame->record, "waiting for a lock");
    if (blame->remote && !locks_were_held(blame->record)) {
        tell(finding->evidence, " Each is a round trip to the server.");
        advise_cache(blame, finding, "answer a SQLite reader's locks on this node",
                     "hold one lock or transaction over many reads");
        return;
    }
    tell(finding->evidence, " Another process held the lock.");
    tell(finding->advice, "Find the holder, and give each job a file of its own if you can.");
    tell(finding->command, "lslocks");
}

void rules_of_storage(const struct record *record, struct report *report)
{
    /* What slows all calls goes before the kinds of call. */
    static void (*const rules[])(struct blame *) = {
        no_answer,  memory_thrash, storage_saturated, slow_syncs,  small_writes,
        slow_opens, random_reads,  single_stream,     page_faults, lock_wait,
    };
    struct blame blame = {.record = record, .report = report};
    memcpy(blame.left, record->seconds, sizeof blame.left);
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        rules[i](&blame);
}
