#include "probe/steps.h"

#include "node/memory.h"
#include "probe/names.h"
#include "probe/readers.h"
#include "probe/writes.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MOST_WRITTEN = 256 * CHUNK, MOST_IN_MEMORY = 32 * CHUNK, ENOUGH_TO_READ = 16 * CHUNK };
enum { ENOUGH_SMALL = 20, LOAD_READERS = 16 };

/* Milliseconds. No disk answers faster. */
static const double memory_latency = 0.005;

/* On very slow storage, the steps left after this many times the plan's time are skipped. */
static const double overtime = 3;

struct run {
    struct trial *trial;
    struct path_result *result;
    const struct probe_plan *plan;
    double began;
    char real[PATH_MAX], dir[PATH_MAX], backing[PATH_MAX];
    struct file_search found, made;
    struct corpus corpus;
    bool can_read, has_written;
};

static bool fail(struct run *run, const char *text)
{
    run->result->status = PATH_FAILED;
    snprintf(run->result->problem, RESULT_TEXT, "%s", text);
    return false;
}

static bool identify(struct run *run)
{
    struct path_result *result = run->result;
    struct mounts *mounts;
    struct statvfs fs;
    struct stat st;
    if (!realpath(result->path, run->real) || stat(run->real, &st) < 0)
        return fail(run, strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return fail(run, "It is neither a folder nor a file");
    int error = mounts_read(NULL, &mounts);
    if (error)
        return fail(run, strerror(-error));
    chain_of(&(struct machine){mounts, "/sys", machine_totals}, run->real, &result->chain,
             run->backing);
    const struct mount *mount = mounts_find(mounts, run->real);
    bool is_virtual = mount && mount->kind == MOUNT_VIRTUAL;
    mounts_free(mounts);
    if (is_virtual)
        return fail(run, "It is no storage, but a view of the kernel");
    memcpy(run->dir, run->real, PATH_MAX);
    char *slash = strrchr(run->dir, '/');
    if (!S_ISDIR(st.st_mode))
        slash[slash == run->dir] = '\0';
    result->device = st.st_dev;
    result->writable = S_ISDIR(st.st_mode) && access(run->real, W_OK | X_OK) == 0;
    if (statvfs(run->real, &fs) == 0 && fs.f_blocks) {
        result->figures[FIG_FREE] = (double)fs.f_bavail * (double)fs.f_frsize;
        result->figures[FIG_SIZE] = (double)fs.f_blocks * (double)fs.f_frsize;
    }
    return true;
}

static bool may_write(const struct run *run)
{
    return run->result->writable && !run->plan->read_only;
}

static bool borrow_figures(struct run *run)
{
    for (size_t i = 0; i < run->plan->earlier_count; i++) {
        const struct path_result *earlier = &run->plan->earlier[i];
        if (earlier->status == PATH_OK && earlier->device == run->result->device &&
            !isnan(earlier->figures[FIG_STREAM]) &&
            (!isnan(earlier->figures[FIG_WRITE]) || !may_write(run))) {
            memcpy(run->result->figures, earlier->figures, sizeof earlier->figures);
            run->result->same_as = i + 1;
            return true;
        }
    }
    return false;
}

static bool has_litter(struct run *run)
{
    int error = *run->trial->litter || !may_write(run) ? 0 : litter_make(run->trial, run->dir);
    if (error) {
        path_result_note(run->result, "No folder can be made here: %s.", strerror(-error));
        run->result->writable = false;
    }
    return *run->trial->litter;
}

static void write_large(struct run *run, double seconds)
{
    double most = fmin(MOST_WRITTEN, run->result->figures[FIG_FREE] / 10);
    if (run->result->chain.kind == STORAGE_MEMORY)
        most = fmin(fmin(most, MOST_IN_MEMORY), (double)memory_limit() / 10);
    if (!run->has_written && has_litter(run))
        measure_writing(run->trial, (uint64_t)most, seconds, &run->made);
    run->has_written = true;
}

static void find_files(struct run *run, double seconds)
{
    file_search_search(run->trial, run->real, seconds, &run->found);
    run->result->is_empty = !run->found.large_count && !run->found.small.count;
}

static void choose_files(struct run *run, double seconds)
{
    const struct file_search *found = &run->found;
    bool suffice =
        file_search_large_bytes(found) >= ENOUGH_TO_READ && found->large[0].size >= 2 * CHUNK;
    if (!suffice)
        write_large(run, seconds);
    bool reads_own = run->made.large_count;
    run->can_read =
        corpus_open(run->trial, reads_own ? &run->made : found, run->backing, &run->corpus);
    if (!run->can_read)
        path_result_note(run->result, "No file was found to read, and none %s be written.",
                         run->plan->read_only ? "may" : "could");
    else if (!corpus_can_stream(&run->corpus))
        path_result_note(run->result, "The files here are too small to measure a stream.");
    else if (reads_own && run->result->chain.kind >= STORAGE_UNKNOWN)
        path_result_note(run->result, "Reads are of a new file, which a server's or a host's cache "
                                      "may hold. A folder with large files tells more.");
    if (*run->backing && run->corpus.backing < 0)
        path_result_note(run->result, "The cache of the loop device's file may have answered.");
}

static void read_at_random(struct run *run, double seconds)
{
    double *figures = run->result->figures;
    if (run->can_read)
        measure_random_reads(&run->corpus, seconds);
    if (figures[FIG_RANDOM_READ] < memory_latency && run->result->chain.kind != STORAGE_MEMORY) {
        figures[FIG_RANDOM_READ] = figures[FIG_RANDOM_READ_TAIL] = figures[FIG_RANDOM_RATE] = NAN;
        path_result_note(run->result, "Reads are left out: a cache in memory answers them, and "
                                      "cannot be bypassed.");
        run->can_read = false;
    }
}

static void time_names(struct run *run, double seconds)
{
    const struct file_search *files = run->made.large_count ? &run->made : &run->found;
    measure_lookups(run->trial, run->dir, seconds / 3);
    measure_opens(run->trial, files, seconds / 3);
    if (files->large_count || files->small.count)
        measure_locks(run->trial, files->large_count ? files->large[0].path : files->small.items[0],
                      files == &run->made, seconds / 3);
}

static void read_one_stream(struct run *run, double seconds)
{
    if (run->can_read && corpus_can_stream(&run->corpus))
        run->result->figures[FIG_STREAM] = measure_readers(&run->corpus, true, 1, seconds) * CHUNK;
}

static void scale_streams(struct run *run, double seconds)
{
    if (run->result->figures[FIG_STREAM] > 0)
        measure_scaling(&run->corpus, true, seconds);
}

static void scale_random_reads(struct run *run, double seconds)
{
    if (run->result->figures[FIG_RANDOM_RATE] > 0)
        measure_scaling(&run->corpus, false, seconds);
}

static void create_small(struct run *run, double seconds)
{
    if (has_litter(run))
        measure_creates(run->trial, seconds, &run->made);
}

static void read_small(struct run *run, double seconds)
{
    bool suffice = run->found.small.count >= ENOUGH_SMALL || !run->made.small.count;
    if (run->can_read || !run->corpus.count)
        measure_small_files(run->trial, suffice ? &run->found.small : &run->made.small, seconds);
}

static void wait_for_others(struct run *run, double seconds)
{
    while (trial_goes_on(run->trial, run->began + seconds))
        usleep(1000);
}

static void load(struct run *run, double seconds)
{
    double *figures = run->result->figures;
    if (run->can_read && corpus_can_stream(&run->corpus))
        figures[FIG_STREAM_PEAK] =
            measure_readers(&run->corpus, true, LOAD_READERS, seconds / 2) * CHUNK;
    if (run->can_read)
        figures[FIG_RANDOM_PEAK] = measure_readers(&run->corpus, false, LOAD_READERS, seconds / 2);
}

struct step {
    const char *doing;
    void (*take)(struct run *run, double seconds);
    double share; /* of the plan's time */
};

/* The large file is written once, at one of its two places. What matters most comes first. */
static const struct step probe_steps[] = {
    {"looking for files", find_files, 0.05},
    {"choosing a file to read", choose_files, 0.15},
    {"reading at random", read_at_random, 0.10},
    {"looking up, opening and locking", time_names, 0.06},
    {"reading one stream", read_one_stream, 0.33},
    {"reading many streams", scale_streams, 0.20},
    {"reading at random in parallel", scale_random_reads, 0.15},
    {"creating files", create_small, 0.05},
    {"reading small files", read_small, 0.06},
    {"writing", write_large, 0.15},
    {0},
};

/* The wait lasts until a fixed time after the start, so that all nodes begin together. */
static const struct step load_steps[] = {
    {"looking for files", find_files, 0.05},
    {"choosing a file to read", choose_files, 0.15},
    {"waiting for the other nodes", wait_for_others, 0.5},
    {"reading in parallel", load, 1},
    {0},
};

void steps_run(struct trial *trial, const struct probe_plan *plan)
{
    struct run run = {trial, &trial->result, plan, clock_now(), .corpus.backing = -1};
    trial->step = "finding it";
    if (!identify(&run) || borrow_figures(&run))
        return;
    const struct step *step = plan->load ? load_steps : probe_steps;
    for (; step->take && !trial->stop && !run.corpus.error; step++) {
        if (clock_now() > run.began + fmax(1, plan->seconds) * overtime) {
            path_result_note(run.result, "It is so slow that the probe stopped before %s.",
                             step->doing);
            break;
        }
        trial->step = step->doing;
        step->take(&run, plan->seconds * step->share);
    }
    if (run.corpus.error) {
        run.result->status = PATH_FAILED;
        snprintf(run.result->problem, RESULT_TEXT, "A read failed: %s", strerror(run.corpus.error));
    }
    trial->step = "cleaning up";
    corpus_close(&run.corpus);
    litter_remove(trial);
    file_search_clear(&run.found);
    file_search_clear(&run.made);
}
