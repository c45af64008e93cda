/* Estimates how long a job would take under `hither run`, with an empty cache.
 *
 * The time has three parts: what the job does by itself, the waits that stay, and the fetching. One
 * run cannot show all that decides these, such as whether its reads can be predicted. So each part
 * is a range, and a figure is given only if the whole range is narrow. `bench/run advice` holds the
 * figures against real runs. */
#include "why/rules.h"

#include "shm/blocks.h"

#include <math.h>

/* A figure is given if the range spans at most this factor, and it is worth following if it is
 * below that share of the time that the job took. */
static const double widest_range = 3.5, worthwhile = 0.8;

/* The helper has about this many requests under way, and it needs some round trips to see what the
 * job is after. */
static const double overlap = 32, warm_up = 60;

/* A small file takes a lookup, an open, a read and a check. A piece of a large one takes its reads,
 * and its share of the checks and of the wrong guesses. */
static const double requests_per_file = 4, requests_per_piece = 3;

/* Seconds of CPU time: the helper's for each file or piece, and the job's for each wait, which go
 * to the kernel's work and to running with cold caches. */
static const double helper_cost = 0.0002, wakeup_cost = 0.00006;

/* Seconds of CPU time to fetch a byte and to store it. */
static const double copy_cost = 1e-9;

/* The least and the most part of the CPU time between waits that is the job's own. */
static const double least_own = 0.2, most_own = 0.55;

/* The most that stays of the waits that are predicted, and of those of a tree that is walked or
 * imported from. */
static const double predicted_rest = 0.1, tree_rest = 0.3;

/* For a record that has no measurement: a round trip, and the bytes a second that parallel readers
 * get from nearly any storage, and from a good one. */
static const double usual_round_trip = 0.002, low_rate = 10e6, usual_rate = 1e9;

/* After a job of fewer seconds than the first, the measurement is so brief that the storage's own
 * warming up can lower it by the second factor. */
static const double long_job = 10, brief_error = 2.5;

/* No read from the storage brings fewer bytes. */
static const double page = 4096;

/* A job that opens a file for every few reads does not learn from one read where the next is. */
enum { FEW_READS = 8 };

/* A job is going through a tree if it lists this many directories. */
enum { MANY_DIRS = 8 };

struct range {
    double least, most;
};

struct model {
    const struct record *record;
    double round_trip;
    struct range rate, room;
    double scale;             /* turns threads' seconds into seconds of the run */
    double remote[ACT_COUNT]; /* seconds of waiting on remote mounts */
    struct file_group groups[USE_COUNT];
    bool keeps_listings, looks_ahead, is_in_tree;

    struct range waits, fetching;
    double checks;
    double helper; /* the CPU time that fetching takes */
};

static void add(struct range *sum, double least, double most)
{
    sum->least += least;
    sum->most += fmax(least, most);
}

bool is_mostly_unreachable(const struct record *record)
{
    return record->work.unreachable > storage_seconds(record->seconds) / 2;
}

static bool has_groups(const struct record *record)
{
    for (enum file_use use = 0; use < USE_COUNT; use++)
        if (record->groups[use].count)
            return true;
    return false;
}

/* The bytes that were read in ways that the meter does not see. */
static double unseen_bytes(const struct record *record)
{
    return fmax(0, (double)record->work.read_bytes -
                       (record->metered ? (double)record->calls[ACT_READ_SMALL].bytes : 0));
}

/* How much of a mapped file came in cannot be seen, so all of it is taken. */
double remote_bytes_used(const struct record *record)
{
    double seen = 0;
    double size = 0;
    for (enum file_use use = 0; use < USE_LISTED; use++) {
        seen += fmin((double)record->groups[use].read_bytes, (double)record->groups[use].size);
        size += (double)record->groups[use].size;
    }
    size = has_groups(record) ? size : (double)record->work.footprint;
    bool reads_ahead = record->seconds[ACT_FAULT] > record->elapsed / 10 &&
                       ratio(record->thread_seconds[ACT_FAULT], (double)record->work.major_faults) >
                           10 * record->outlook.storage.round_trip;
    double unseen = has_groups(record) ? unseen_bytes(record) : (double)record->work.read_bytes;
    return reads_ahead ? size : fmin(size, seen + unseen);
}

/* Without the meter's word, SQLite shows in that it looks its journal up with each transaction. */
double database_lock_share(const struct record *record)
{
    if (record->metered && record->outlook.is_known)
        return fmin(1, ratio(record->work.database_locks, record->calls[ACT_LOCK].slow_seconds));
    return record->seconds[ACT_LOCK] > 4 * record->seconds[ACT_OPEN];
}

static void find_remote_waits(struct model *model)
{
    const struct record *record = model->record;
    double listed = 0;
    double all = 0;
    for (enum activity kind = 0; kind <= ACT_FAULT; kind++) {
        double weights[ACT_COUNT] = {0};
        for (enum activity other = 0; other <= ACT_FAULT; other++)
            weights[other] = part_of(other) == part_of(kind) ? 1 : 1e-6;
        model->remote[kind] = fmax(0, record->seconds[kind] - record->stalls[kind]) *
                              dirs_remote_share(record, weights);
    }
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
        all += storage_seconds(at->seconds);
        listed += at->location.keeps_listings ? storage_seconds(at->seconds) : 0;
    }
    model->keeps_listings = listed > all / 2;
}

/* A record with no table of files has only the samples' count of them. */
static void find_groups(struct model *model)
{
    const struct record *record = model->record;
    const double *sampled = record->thread_seconds;
    for (enum file_use use = 0; use < USE_COUNT; use++)
        model->groups[use] = record->groups[use];
    if (has_groups(record) || !record->work.files)
        return;
    bool are_small = record->work.footprint / record->work.files <= SMALL_FILE;
    bool writes = part_seconds(record->seconds, PART_WRITES) > record->elapsed / 10;
    model->groups[writes      ? USE_UPDATED
                  : are_small ? USE_SMALL
                              : USE_SPARSE] = (struct file_group){
        .count = record->work.files,
        .size = record->work.footprint,
        .opens = record->metered ? record->calls[ACT_OPEN].slow_count : record->work.files,
        .read_bytes = record->work.read_bytes,
        .opening = sampled[ACT_OPEN] + fmin(sampled[ACT_LOOKUP], 2 * sampled[ACT_OPEN]),
        .reading = part_seconds(sampled, PART_READS),
    };
}

/* Unless it was measured, it is that of the quickest kind of small call that matters. */
double usual_round_trip_of(const struct record *record)
{
    double quickest = HUGE_VAL;
    if (record->outlook.storage.round_trip > 0)
        return record->outlook.storage.round_trip;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++)
        if (kind != ACT_CLOSE && kind != ACT_LIST && record->seconds[kind] > record->elapsed / 20 &&
            record->calls[kind].slow_count &&
            record->calls[kind].slow_bytes < record->calls[kind].slow_count * SMALL_FILE)
            quickest = fmin(quickest, calls_quantile(&record->calls[kind], 0.5));
    return quickest < HUGE_VAL ? fmax(quickest, SLOW_CALL / 1e6) : usual_round_trip;
}

/* What the job's own reads got, less their round trips, is the least that the storage can do. */
static void find_speeds(struct model *model)
{
    const struct record *record = model->record;
    const struct bandwidth *storage = &record->outlook.storage;
    double bytes = 0;
    double seconds = 0;
    model->round_trip = usual_round_trip_of(record);
    for (enum activity kind = ACT_READ_SMALL; kind <= ACT_READ_STREAM; kind++) {
        const struct calls *calls = &record->calls[kind];
        bytes += fmax((double)calls->slow_bytes, (double)calls->slow_count * page);
        seconds += fmax(calls->slow_seconds / 4,
                        calls->slow_seconds - (double)calls->slow_count * model->round_trip);
    }
    double own = fmax(ratio(bytes, seconds), ratio(remote_bytes_used(record), record->elapsed));
    if (reading_seconds(record) < record->elapsed / 50) /* the data was in memory */
        own = fmax(own, low_rate);
    double least = fmax(1, storage->rate > 0 ? storage->rate : own);
    double most = storage->rate <= 0 ? usual_rate : least * (storage->is_limit ? brief_error : 4);
    bool is_certain = storage->is_limit && (record->elapsed >= long_job || own > least / 2);
    model->rate = (struct range){least, is_certain ? least : fmax(least, fmin(usual_rate, most))};
}

static double cost_of_pieces(const struct model *model, double count, double requests)
{
    double each =
        fmax(model->round_trip / overlap, ratio(1, model->record->outlook.storage.requests));
    return count * (requests * each + helper_cost);
}

/* The share of the job's files that the cache can hold, if it has `room`. */
static double share_held(const struct model *model, double room)
{
    double size = 0;
    for (enum file_use use = USE_SMALL; use <= USE_SPARSE; use++)
        size += (double)model->groups[use].size;
    return size > room ? room / size : 1;
}

static double opening_each(const struct model *model, const struct file_group *group)
{
    return fmin(ratio(group->opening, (double)group->opens), 3 * model->round_trip) * model->scale;
}

/* Small files are fetched whole, and again in each pass if there is no room for them. */
static void add_small_files(struct model *model)
{
    const struct file_group *group = &model->groups[USE_SMALL];
    double count = (double)group->count;
    double again = fmax(0, (double)group->opens - count);
    struct range fetches = {count + again * (1 - share_held(model, model->room.most)),
                            count + again * (1 - share_held(model, model->room.least))};
    double waited = opening_each(model, group) + ratio(group->reading * model->scale, count);
    double rest = !model->looks_ahead ? 1 : model->is_in_tree ? tree_rest : predicted_rest;
    double cost = fmin(waited, cost_of_pieces(model, 1, requests_per_file));
    double size = ratio((double)group->size, count);
    model->helper += fetches.least * (helper_cost + size * copy_cost);
    add(&model->fetching,
        fetches.least * fmax(model->looks_ahead ? cost : waited, size / model->rate.most),
        fetches.most * fmax(fmax(cost, waited * rest), size / model->rate.least));
}

/* The part of some large files that is not cached is fetched piece by piece. That saves time only
 * if the pieces can be predicted. */
static void add_pieces(struct model *model, const struct file_group *group, double waited,
                       struct range share)
{
    const struct record *record = model->record;
    double streaming =
        ratio(record->seconds[ACT_READ_STREAM],
              part_seconds(record->seconds, PART_READS) + record->seconds[ACT_FAULT]);
    double jumping = waited * (1 - streaming);
    double pieces = ratio(jumping, model->scale * model->round_trip);
    double cost = fmin(jumping, cost_of_pieces(model, pieces, requests_per_piece));
    bool is_mapped = record->seconds[ACT_FAULT] > part_seconds(record->seconds, PART_READS);
    bool may_be_predicted = model->looks_ahead && !is_mapped && database_lock_share(record) < 0.5;
    bool is_predicted = may_be_predicted && pieces <= FEW_READS * (double)group->opens;
    bool fits_in_memory = model->looks_ahead && group->size <= record->memory.limit / 2;
    double least = may_be_predicted ? cost : jumping;
    if (fits_in_memory)
        least = fmin(least, (double)group->size / model->rate.most);
    double bytes = (double)group->read_bytes;
    model->helper += may_be_predicted ? share.least * pieces * helper_cost : 0;
    add(&model->fetching, share.least * fmax(least, bytes / model->rate.most),
        share.most * fmax(is_predicted ? fmax(cost, jumping * predicted_rest) : jumping,
                          bytes / model->rate.least));
}

/* Large files are fetched whole if there is room, unless the job misses too rarely for that to pay
 * on good storage. `waited` is for their bytes. */
static void add_large_files(struct model *model, const struct file_group *group, double waited)
{
    double size = (double)group->size;
    bool is_dense = (double)group->read_bytes > size / 8;
    bool is_worth_it = is_dense || size / usual_rate < waited / 4;
    struct range held = {is_worth_it ? share_held(model, model->room.least) : 0,
                         is_worth_it ? share_held(model, model->room.most) : 0};
    if (!group->count)
        return;
    bool is_measured = model->record->outlook.storage.rate > 0;
    double opening = cost_of_pieces(model, (double)group->count, requests_per_file);
    add(&model->fetching, opening + held.most * size / model->rate.most,
        opening + held.most *
                      fmin(size / model->rate.least, is_measured || is_dense ? HUGE_VAL : waited));
    model->helper += held.most * size * copy_cost;
    add_pieces(model, group, waited, (struct range){1 - held.most, 1 - held.least});
}

/* Page faults, and the reads that the meter does not see, are taken to be for the files of which it
 * saw little read. A file that the job has written is cached only if it rests for a while. */
static void add_data(struct model *model)
{
    const struct file_group *groups = model->groups;
    const struct record *record = model->record;
    double unseen = part_seconds(model->remote, PART_READS) +
                    fmax(0, model->remote[ACT_FAULT] - record->work.code_faults);
    for (enum file_use use = 0; use < USE_LISTED; use++)
        unseen -= groups[use].reading * model->scale;
    unseen = fmax(0, unseen);
    add_small_files(model);
    add_large_files(model, &groups[USE_DENSE], groups[USE_DENSE].reading * model->scale);
    add_large_files(model, &groups[USE_SPARSE], groups[USE_SPARSE].reading * model->scale + unseen);
    if (!groups[USE_SPARSE].count)
        add(&model->waits, 0, unseen * tree_rest);
    double made = groups[USE_MADE].reading * model->scale;
    double fetching = (double)groups[USE_MADE].size / model->rate.most;
    add(&model->waits,
        groups[USE_MADE].size > groups[USE_MADE].count * SMALL_FILE ? fmin(made, fetching) : made,
        made);
    add(&model->waits, groups[USE_UPDATED].reading * model->scale, 0);
}

/* The locks of a job that only reads a SQLite database are answered on the node. Without a whole
 * copy that takes a proxy, which a job that writes anything after most queries does not get. */
static double add_locks(struct model *model)
{
    const struct record *record = model->record;
    double locks = model->remote[ACT_LOCK];
    bool only_reads = !locks_were_held(record) && record->seconds[ACT_SYNC] < locks / 20;
    double answered = only_reads ? locks * database_lock_share(record) : 0;
    bool needs_proxy = model->groups[USE_UPDATED].count || share_held(model, model->room.least) < 1;
    bool tells = record->calls[ACT_WRITE].count > record->calls[ACT_LOCK].count / 20;
    add(&model->waits, locks - answered, needs_proxy && tells ? locks : 0);
    return answered;
}

/* Opens, lookups and listings that go with no file that is fetched. `answered_locks` brings the
 * lookups of SQLite's journal with it. */
static void add_names(struct model *model, double answered_locks)
{
    const struct record *record = model->record;
    const double *remote = model->remote;
    double writing = opens_for_writing(record) * part_seconds(remote, PART_OPENS);
    double names = remote[ACT_OPEN] + remote[ACT_LOOKUP] + remote[ACT_CLOSE] +
                   record->work.code_faults - writing - fmin(remote[ACT_LOOKUP], answered_locks);
    for (enum file_use use = USE_SMALL; use <= USE_SPARSE; use++)
        names -= model->groups[use].opening * model->scale;
    double missing =
        (double)(record->calls[ACT_OPEN].missing_count + record->calls[ACT_LOOKUP].missing_count) *
        model->round_trip * model->scale;
    for (size_t i = 0; i < record->search_count; i++)
        missing += record->searches[i].seconds * model->scale;
    missing = fmin(missing, fmax(0, names));
    names = fmax(0, names - missing);

    const struct file_group *listed = &model->groups[USE_LISTED];
    double first_listings =
        remote[ACT_LIST] *
        (listed->count ? ratio((double)listed->count, (double)listed->opens) : 1);
    add(&model->waits, writing, 0);
    if (!model->keeps_listings)
        add(&model->waits, missing + remote[ACT_LIST] - first_listings, 0);
    if (model->is_in_tree && model->looks_ahead)
        add(&model->fetching, (names + first_listings) * tree_rest / 2,
            (names + first_listings) * tree_rest);
    else
        add(&model->fetching, first_listings + names / overlap,
            first_listings + names * (names < storage_seconds(remote) / 4 ? predicted_rest : 1));
}

/* MPICH removes the names of its memory at once, so they are rarely seen. */
static bool is_mpi_job(const struct record *record)
{
    return has_library_family(record, "MPI") && record->work.processes > 2;
}

/* An open is checked with the storage if it follows input from outside, and always in a job that
 * shares memory by name, as MPI's ranks do. */
static void add_checks(struct model *model)
{
    const struct record *record = model->record;
    double opens = 0;
    for (enum file_use use = USE_SMALL; use <= USE_SPARSE; use++)
        opens += (double)model->groups[use].opens;
    double after_input = fmin(opens, (double)record->work.opens_after_input);
    if (!record->outlook.has_frozen)
        model->checks = (record->work.shares_memory || is_mpi_job(record) ? opens : after_input) *
                        model->round_trip * model->scale;
    add(&model->waits, model->checks, 0);
}

/* The job's computing and its own waits. Threads that waited for storage side by side will compute
 * side by side, as far as there are CPUs for them and for the `helper`'s seconds. */
static double own_seconds(const struct record *record, double helper)
{
    const double *seconds = record->seconds;
    const double *sampled = record->thread_seconds;
    double cpu = record->cpu.user + record->cpu.system;
    /* Release 0.1.0 did not record the unbroken time, so the waits set a bound too. */
    double between_waits =
        fmin(fmax(0, cpu - record->work.unbroken), (double)record->work.wakeups * SHORT_SLICE);
    double own_share = 1 - ratio((double)record->work.wakeups * wakeup_cost, between_waits);
    double own = cpu - between_waits + between_waits * fmax(least_own, fmin(most_own, own_share));
    double computing = (seconds[ACT_COMPUTE] + seconds[ACT_CPU_WAIT]) *
                       (cpu > 0 ? fmin(1, ratio(own, sampled[ACT_COMPUTE])) : 1);
    double threads = ratio(sampled[ACT_COMPUTE] + sampled[ACT_CPU_WAIT] + storage_seconds(sampled),
                           record->elapsed - part_seconds(seconds, PART_OTHER));
    double cpus = record->cpu.quota > 0 ? fmin(record->cpu.quota, (double)record->cpu.allowed)
                                        : fmax(1, (double)record->cpu.allowed);
    return fmax(computing + part_seconds(seconds, PART_OTHER),
                fmax(ratio(own, fmin(cpus, fmax(1, threads))), (own + helper) / cpus));
}

static struct model model_of(const struct record *record)
{
    const struct record_outlook *outlook = &record->outlook;
    struct model model = {
        record,
        .room = {(double)outlook->cache_room,
                 outlook->is_known ? (double)outlook->cache_room : HUGE_VAL},
        .scale = fmin(
            1, ratio(storage_seconds(record->seconds), storage_seconds(record->thread_seconds))),
        .looks_ahead = outlook->looks_ahead || !outlook->is_known,
        .is_in_tree = record->groups[USE_LISTED].count >= MANY_DIRS,
    };
    find_remote_waits(&model);
    find_groups(&model);
    find_speeds(&model);
    add_data(&model);
    add_names(&model, add_locks(&model));
    add_checks(&model);
    double remote = storage_seconds(model.remote);
    double writing = part_seconds(model.remote, PART_WRITES) + model.remote[ACT_SYNC];
    double hopeless = record->work.unreachable + record->work.skipped;
    add(&model.waits,
        fmax(0, storage_seconds(record->seconds) - remote - record->work.stalled) + writing +
            hopeless,
        0);
    add(&model.waits, 0, record->work.stalled); /* a stall may or may not come again */
    add(&model.waits, fmin(warm_up * model.round_trip, remote / 8), 0);
    return model;
}

/* Fetching overlaps with the job's own work wholly at best, and not at all at worst. The sum that
 * is used lies between the two. What --write-back gains depends on more than a record shows, and so
 * does what an overloaded server has left. */
struct estimate estimate_run(const struct record *record)
{
    if (record->sped_up || is_mostly_unreachable(record) ||
        record->work.stalled >= record->elapsed / 2)
        return (struct estimate){0};
    struct model model = model_of(record);
    double own = own_seconds(record, model.helper);
    struct estimate estimate = {
        .least = fmin(record->elapsed, model.waits.least + hypot(own, model.fetching.least)),
        .most = fmin(record->elapsed, model.waits.most + hypot(own, model.fetching.most)),
        .checks = model.checks,
    };
    double middle = sqrt(estimate.least * estimate.most);
    bool defers =
        record->outlook.writes_back && part_seconds(model.remote, PART_WRITES) > estimate.least / 4;
    estimate.gains = middle - estimate.checks < record->elapsed * worthwhile;
    /* If the sleep beside its waits was the job's work, that stays too. If it was polling, the
     * sleep after them goes too. */
    double other = part_seconds(record->seconds, PART_OTHER);
    estimate.most = fmin(record->elapsed, fmax(estimate.most, record->work.doubtful + other));
    estimate.least = fmax(model.waits.least + model.fetching.least,
                          estimate.least - fmin(other, record->work.doubtful));
    middle = sqrt(estimate.least * estimate.most);
    if (middle < record->elapsed * worthwhile && estimate.most <= estimate.least * widest_range &&
        !defers && queueing_in(record).share <= 0)
        estimate.seconds = middle;
    return estimate;
}
