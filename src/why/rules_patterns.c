/* The rules on a job that does one thing over and over. */
#include "why/time_pool.h"

#include "sys/numbers.h"
#include "sys/path.h"
#include "util/text.h"
#include "util/units.h"

#include <math.h>
#include <string.h>

/* A search path is long if the job was found waiting for so many of its directories. A program's
 * own path needs more, since there each may be that of a library that it has found. */
enum { LONG_PATH = 4, LONG_RPATH = 8 };

/* A file is read again and again if the job has read this many times its size. */
enum { MANY_PASSES = 4 };

/* Computing while a file is open is taken for unpacking or parsing it only at this many bytes a
 * second or more. Below that, it is the job's real work. */
static const double least_unpacking = 20e6;

/* Fewer passes than this through the whole file are taken for epochs of real work too. */
enum { MANY_EPOCHS = 25 };

/* A file or a directory with less than this share of the run is one of many, as in a data set. */
static const double least_share = 0.1;

static const char *cure_of_search(const char *name)
{
    if (strcmp(name, RPATH_NAME) == 0)
        return "link the program with fewer folders in its RPATH, as from one view of its "
               "libraries";
    if (strcmp(name, "LD_LIBRARY_PATH") == 0)
        return "unload the modules that it does not need, or link its libraries into one folder "
               "and "
               "put only that in LD_LIBRARY_PATH";
    return "take the folders that it does not need out of that variable, and put local ones first";
}

void rule_library_search(struct time_pool *pool)
{
    const struct record *record = pool->record;
    const double *all = record->thread_seconds;
    double left = all[ACT_OPEN] + all[ACT_LOOKUP] + all[ACT_LIST];
    const struct search *first = NULL;
    struct finding *finding = NULL;
    for (const struct search *at = record->searches; at < record->searches + record->search_count;
         at++) {
        bool is_rpath = strcmp(at->name, RPATH_NAME) == 0;
        if (at->visited < (is_rpath ? LONG_RPATH : LONG_PATH) ||
            (first && at->seconds < first->seconds / 10))
            continue;
        double share = fmin(1, ratio(at->seconds, left));
        left -= at->seconds;
        first = first ? first : at;
        finding = pool_take(pool, "library-search", "searching a long path for libraries",
                            (shares){[ACT_OPEN] = share, [ACT_LOOKUP] = share, [ACT_LIST] = share});
        append(finding->evidence, "It waited %s for looks in %s", format_seconds(at->seconds).text,
               format_count(at->visited).text);
        if (at->length > at->visited)
            append(finding->evidence, " of the %s", format_count(at->length).text);
        append(finding->evidence, " folders of %s.",
               is_rpath ? "its libraries' RPATH" : show(at->name).text);
    }
    if (!finding)
        return;
    finding->location = first->location;
    if (strcmp(first->name, "PATH") == 0)
        finding->summary = "searching a long path for programs";
    advise_cache(pool, finding,
                 first->location.keeps_listings ? "answer those looks on this node" : NULL,
                 cure_of_search(first->name));
}

static double computing_share(const struct record *record, double thread_seconds)
{
    return fmin(1, ratio(thread_seconds, record->thread_seconds[ACT_COMPUTE] +
                                             record->thread_seconds[ACT_CPU_WAIT]));
}

/* A directory that the job kept listing. */
struct listed {
    struct location location;
    uint64_t count;
    bool is_counted; /* by the meter; the sampler sees only some */
    double waiting;  /* seconds of the run */
    double computing_share;
};

static double cost_of_listing(const struct record *record, const struct listed *listed)
{
    return listed->waiting + listed->computing_share * record->seconds[ACT_COMPUTE];
}

static struct listed listed_at(const struct record *record, const struct location *location)
{
    struct listed listed = {*location, .count = 0};
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
        if (strcmp(at->location.path, location->path) == 0) {
            listed.count = at->listings;
            listed.waiting = at->seconds[ACT_LIST];
        }
    }
    for (const struct busy_file *at = record->busy; at < record->busy + record->busy_count; at++) {
        if (at->is_dir && strcmp(at->path, location->path) == 0) {
            listed.is_counted = at->opens >= listed.count;
            listed.count = max_u64(listed.count, at->opens);
            listed.computing_share = computing_share(record, at->computing);
        }
    }
    return listed;
}

/* A program may do its work on each entry while the directory is open. So its computing counts as
 * listing only as far as the kernel's share of all CPU time bears that out. */
void rule_repeated_listing(struct time_pool *pool)
{
    const struct record *record = pool->record;
    double most_computing = 2 * ratio(record->cpu.system, record->cpu.user + record->cpu.system);
    struct listed worst = {0};
    for (size_t i = 0; i < record->dir_count + record->busy_count; i++) {
        struct listed listed = listed_at(
            record, i < record->dir_count ? &record->dirs[i].location
                                          : &record->busy[i - record->dir_count].location);
        listed.computing_share = fmin(listed.computing_share, most_computing);
        if (listed.count >= MANY_OPENS &&
            cost_of_listing(record, &listed) > cost_of_listing(record, &worst))
            worst = listed;
    }
    if (cost_of_listing(record, &worst) < record->elapsed * least_share)
        return;
    struct finding *finding =
        pool_take(pool, "repeated-listing", "listing one folder again and again",
                  (shares){[ACT_LIST] = fmin(1, ratio(worst.waiting, record->seconds[ACT_LIST])),
                           [ACT_COMPUTE] = worst.computing_share});
    finding->location = worst.location;
    append(finding->evidence, "It listed %s %s%s times.", show(worst.location.path).text,
           worst.is_counted ? "" : "at least ", format_count(worst.count).text);
    bool is_remote_wait = worst.location.keeps_listings && worst.waiting > finding->seconds / 4;
    advise_cache(pool, finding, is_remote_wait ? "keep the listing on this node" : NULL,
                 "list the folder once and keep the list. If a library lists it at each open, turn "
                 "that off, as GDAL_DISABLE_READDIR_ON_OPEN=TRUE does for GDAL");
}

/* Only the passes after the first could be saved. */
static void shares_of_rereading(const struct record *record, const struct busy_file *file,
                                double out[static ACT_COUNT])
{
    static const enum activity kinds[] = {ACT_OPEN,       ACT_LOOKUP,      ACT_CLOSE,
                                          ACT_READ_SMALL, ACT_READ_RANDOM, ACT_READ_STREAM,
                                          ACT_LOCK};
    double again = 1 - ratio((double)file->size, (double)file->read_bytes);
    double timed = timed_seconds(record, PART_OPENS) + timed_seconds(record, PART_READS) +
                   timed_seconds(record, PART_LOCKS);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        out[kinds[i]] = again * fmin(1, ratio(file->waiting, timed));
    bool may_be_epochs =
        file->opens < MANY_EPOCHS && file->read_bytes / max_u64(1, file->opens) > file->size / 2;
    if (!may_be_epochs && (double)file->read_bytes >= file->computing * least_unpacking)
        out[ACT_COMPUTE] = computing_share(record, file->computing);
}

void rule_repeated_reads(struct time_pool *pool)
{
    const struct record *record = pool->record;
    const struct busy_file *worst = NULL;
    for (const struct busy_file *at = record->busy; at < record->busy + record->busy_count; at++) {
        double taken[ACT_COUNT] = {0};
        double seconds = 0;
        if (at->is_dir || !at->size || at->read_bytes / MANY_PASSES < at->size)
            continue;
        shares_of_rereading(record, at, taken);
        for (enum activity activity = 0; activity < ACT_COUNT; activity++)
            seconds += taken[activity] * record->seconds[activity];
        if (seconds < record->elapsed * least_share)
            continue;
        struct finding *finding =
            pool_take(pool, "repeated-reads", "reading one file again and again", taken);
        worst = worst ? worst : at;
        finding->location = worst->location;
        append(finding->evidence, "It opened %s %s times, and read %s of its %s.",
               show(at->path).text, format_count(at->opens).text, format_size(at->read_bytes).text,
               format_size(at->size).text);
    }
    if (!worst)
        return;
    struct finding *finding = finding_named(pool->report, "repeated-reads");
    double computing = finding->parts[PART_COMPUTING];
    if (computing > finding->seconds / 4)
        append(finding->evidence, " %s went to computing while it was open.",
               format_seconds(computing).text);
    advise_cache(pool, finding, computing < finding->seconds / 2 ? "keep it on this node" : NULL,
                 has_library_family(record, "HDF5")
                     ? "open the file once and keep its datasets open, since HDF5 discards its "
                       "cache of unpacked chunks at each close"
                     : "read the file once, and keep what is needed of it in memory");
    if (computing > finding->seconds / 2)
        append(finding->advice, " That saves the computing as far as it is unpacking or parsing.");
}
