/* The rules on why a job waited for its writes. */
#include "why/time_pool.h"

#include "util/units.h"

#include <math.h>

enum { LARGE_WRITE = 64 * 1024 };

/* The opens of each written file from which it counts as written piece by piece. */
enum { MANY_PIECES = 4 };

/* The shares of the opens and lookups, and of the reads, that belong to writing. */
struct writing_shares {
    double opens, reads;
};

/* A program looks a name up before it creates the file, and that is part of what a new file costs.
 * So are the opens and reads of a file that it keeps coming back to write. */
static struct writing_shares shares_for_writing(const struct record *record)
{
    double writing = 0;
    double all = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
        double opens = part_seconds(at->seconds, PART_OPENS);
        all += opens;
        writing += fmin(opens, 2 * at->seconds[ACT_CHANGE]);
    }
    double opening = 0;
    double reading = 0;
    for (enum file_use use = USE_MADE; use <= USE_UPDATED; use++) {
        const struct file_group *group = &record->groups[use];
        opening += group->opens >= MANY_PIECES * group->count ? group->opening : 0;
        reading += group->opens >= MANY_PIECES * group->count ? group->reading : 0;
    }
    return (struct writing_shares){
        fmin(1, ratio(writing, all) + ratio(opening, timed_seconds(record, PART_OPENS))),
        fmin(1, ratio(reading, timed_seconds(record, PART_READS))),
    };
}

double opens_for_writing(const struct record *record)
{
    return shares_for_writing(record).opens;
}

/* Whether the writes went to files that the job did not write from their start. --write-back leaves
 * those to the storage, since other nodes may be adding to them too. */
static bool mostly_updates(const struct record *record)
{
    const struct file_group *made = &record->groups[USE_MADE];
    const struct file_group *updated = &record->groups[USE_UPDATED];
    return updated->opens > made->opens;
}

/* The kernel makes one entry at a time in a directory. The uploader takes this many round trips for
 * each in a directory that it has made, and more in one where it must also rename it. */
static bool uploads_keep_up(const struct record *record, const struct finding *finding)
{
    static const double in_new_dir = 3.5, in_old_dir = 6.5, most_dirs = 16;
    double dirs = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++)
        dirs += at->seconds[ACT_CHANGE] > record->seconds[ACT_CHANGE] / 50;
    double made = (double)record->work.made_dirs;
    double seconds = (double)record->groups[USE_MADE].count * (made > 0 ? in_new_dir : in_old_dir) *
                     usual_round_trip_of(record) / fmax(1, fmin(most_dirs, fmax(dirs, made)));
    return seconds < record->elapsed - finding->seconds / 5;
}

static void advise_on_writing(const struct time_pool *pool, struct finding *finding, bool in_bulk)
{
    const struct record *record = pool->record;
    const struct file_group *made = &record->groups[USE_MADE];
    bool is_reopened =
        mostly_updates(record) || (made->count && made->opens >= MANY_PIECES * made->count);
    const char *cure = in_bulk       ? "write several files at once, or compress the output"
                       : is_reopened ? "keep the file open, and write larger pieces"
                                     : "write fewer and larger files, through a larger buffer";
    bool can_defer = finding->location.remote && !is_mostly_unreachable(record) &&
                     !(record->sped_up && record->outlook.writes_back);
    if (!in_bulk && record->seconds[ACT_WRITE] < finding->seconds / 50 && !made->count) {
        finding->summary = "creating, renaming and removing files";
        advise_cache(pool, finding, NULL,
                     "work on several files at once, as xargs -P does, or keep fewer");
    } else if (can_defer && !mostly_updates(record) && !uploads_keep_up(record, finding)) {
        advise_cache(pool, finding, NULL, cure);
        append(finding->advice,
               " 'hither run --write-back' would help if the files were spread over "
               "several folders. In one, it can make only one at a time.");
    } else if (can_defer && !mostly_updates(record)) {
        append(finding->advice,
               "With --write-back it writes at local speed, and hither uploads behind it. Or %s.",
               cure);
        finding->remedy = REMEDY_WRITE_BACK;
    } else {
        advise_cache(pool, finding, NULL, cure);
        if (can_defer)
            append(finding->advice,
                   " 'hither run --write-back' would gather the pieces if the job began the file "
                   "anew (mode \"w\"). It leaves alone a file that is only appended to or changed, "
                   "since other nodes may be writing that too.");
    }
}

static void cite_pieces(struct finding *finding, const struct record *record)
{
    const struct file_group *group =
        &record->groups[mostly_updates(record) ? USE_UPDATED : USE_MADE];
    if (!group->count || group->opens < MANY_PIECES * group->count)
        return;
    finding->summary = "reopening files to write them piece by piece";
    if (group->count == 1)
        append(finding->evidence, " It opened one file %s times.", format_count(group->opens).text);
    else
        append(finding->evidence, " It opened %s files %s times in all.",
               format_count(group->count).text, format_count(group->opens).text);
}

void rule_small_writes(struct time_pool *pool)
{
    const struct record *record = pool->record;
    struct writing_shares own = shares_for_writing(record);
    double piece =
        (double)record->work.written_bytes / fmax(1, (double)record->calls[ACT_WRITE].count);
    double names = record->seconds[ACT_CHANGE] + own.opens * record->seconds[ACT_OPEN];
    bool in_bulk = piece >= LARGE_WRITE && record->seconds[ACT_WRITE] > 4 * names;
    struct finding *finding =
        pool_take(pool, in_bulk ? "single-stream" : "small-writes",
                  in_bulk ? "writing in one stream" : "creating files and writing in small pieces",
                  (shares){[ACT_WRITE] = 1,
                           [ACT_CHANGE] = 1,
                           [ACT_OPEN] = own.opens,
                           [ACT_LOOKUP] = own.opens,
                           [ACT_LIST] = own.opens,
                           [ACT_CLOSE] = own.opens,
                           [ACT_READ_SMALL] = own.reads,
                           [ACT_READ_RANDOM] = own.reads});
    if (finding->seconds <= 0)
        return;
    cite_calls(finding, record, ACT_CHANGE, "creates, renames and removes");
    cite_calls(finding, record, ACT_WRITE, "writes");
    if (own.opens > 0.5)
        cite_calls(finding, record, ACT_LOOKUP, "lookups");
    cite_samples(finding, record, "writing");
    if (!in_bulk)
        cite_pieces(finding, record);
    advise_on_writing(pool, finding, in_bulk);
}

/* Where a job syncs every few writes, as a database does, those writes and its locks are part of
 * what each commit costs. */
void rule_syncs(struct time_pool *pool)
{
    const struct record *record = pool->record;
    const struct calls *calls = record->calls; /* exact, even if a short job has few samples */
    double writes = calls[ACT_WRITE].slow_seconds + calls[ACT_CHANGE].slow_seconds;
    double commits = calls[ACT_SYNC].slow_seconds > writes / 12 && calls[ACT_SYNC].slow_count >= 10;
    double lookups = commits * opens_for_writing(record);
    struct finding *finding =
        pool_take(pool, "sync", "making each change durable",
                  (shares){[ACT_SYNC] = 1,
                           [ACT_WRITE] = commits,
                           [ACT_CHANGE] = commits,
                           [ACT_OPEN] = lookups,
                           [ACT_LOOKUP] = lookups,
                           [ACT_LIST] = lookups,
                           [ACT_LOCK] = locks_were_held(record) ? 0 : commits});
    cite_calls(finding, record, ACT_SYNC, "syncs");
    if (commits > 0)
        cite_calls(finding, record, ACT_WRITE, "writes between them");
    cite_samples(finding, record, "syncing");
    append(finding->advice,
           "Sync less often: commit many rows in one transaction, or flush once at the end.");
    if (finding->location.remote)
        append(finding->advice,
               " Under --write-back a sync still waits for the storage. If no other node needs the "
               "file meanwhile, have the job write to {output} under 'hither run --output'.");
    else
        append(finding->advice, " Or keep the file on a local disk while it is written.");
    finding_suggest_probe(finding);
}
