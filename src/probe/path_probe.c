#include "probe/path_probe.h"

#include "node/memory.h"
#include "node/mounts.h"
#include "node/scratch.h"
#include "probe/measure.h"
#include "probe/readers.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/text.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WRITTEN = 256 * CHUNK, MOST_IN_MEMORY = 32 * CHUNK, ENOUGH_TO_READ = 16 * CHUNK };
enum { ENOUGH_SMALL = 20, LOAD_READERS = 16 };

/* A read that takes fewer milliseconds than this came from memory, not from a disk. */
static const double memory_latency = 0.005;

/* On very slow storage, the steps left after this many times the plan's time are skipped. */
enum { OVERTIME = 3 };

/* The child's own state. */
struct child {
    struct probe *probe;
    struct path_result *result;
    const struct probe_plan *plan;
    usec_t began;
    char real[PATH_MAX], dir[PATH_MAX], backing[PATH_MAX];
    struct file_set found, made;
    struct read_source source;
    bool can_read, has_written;
};

/* Marks the path as failed, and returns `error`. `text` is the problem, if not the error's own. */
static int fail(struct child *child, int error, const char *text)
{
    child->result->status = PATH_FAILED;
    snprintf(child->result->problem, RESULT_TEXT, "%s", text ? text : strerror(-error));
    return error;
}

/* Finds out what the path is and what it lies on. */
static int identify(struct child *child)
{
    struct path_result *result = child->result;
    struct mounts *mounts;
    struct statvfs fs;
    struct stat st;
    if (!realpath(result->path, child->real) || stat(child->real, &st) < 0)
        return fail(child, -errno, NULL);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return fail(child, -EINVAL, "It is neither a folder nor a file");
    int error = mounts_read(NULL, &mounts);
    if (error)
        return fail(child, error, NULL);
    chain_of(&(struct machine){mounts, "/sys", machine_totals}, child->real, &result->chain,
             child->backing);
    const struct mount *mount = mounts_find(mounts, child->real);
    bool is_virtual = mount && mount->kind == MOUNT_VIRTUAL;
    mounts_free(mounts);
    if (is_virtual)
        return fail(child, -EINVAL, "It is no storage, but a view of the kernel");
    memcpy(child->dir, child->real, PATH_MAX);
    char *slash = strrchr(child->dir, '/');
    if (!S_ISDIR(st.st_mode))
        slash[slash == child->dir] = '\0';
    result->device = st.st_dev;
    result->writable = S_ISDIR(st.st_mode) && access(child->real, W_OK | X_OK) == 0;
    if (statvfs(child->real, &fs) == 0 && fs.f_blocks) {
        result->figures[FIG_FREE] = (double)fs.f_bavail * (double)fs.f_frsize;
        result->figures[FIG_SIZE] = (double)fs.f_blocks * (double)fs.f_frsize;
    }
    return 0;
}

static bool may_write(const struct child *child)
{
    return child->result->writable && !child->plan->read_only;
}

/* Copies the figures of an earlier path on the same file system. Says whether there was one. */
static bool borrow_figures(struct child *child)
{
    for (size_t i = 0; i < child->plan->earlier_count; i++) {
        const struct path_result *earlier = &child->plan->earlier[i];
        if (earlier->status == PATH_OK && earlier->device == child->result->device &&
            !isnan(earlier->figures[FIG_STREAM]) &&
            (!isnan(earlier->figures[FIG_WRITE]) || !may_write(child))) {
            memcpy(child->result->figures, earlier->figures, sizeof earlier->figures);
            child->result->same_as = i + 1;
            return true;
        }
    }
    return false;
}

/* Whether there is a temporary directory. It is made on first use, if writing is allowed. */
static bool has_temp_dir(struct child *child)
{
    int error =
        *child->probe->temp_dir || !may_write(child) ? 0 : temp_dir_make(child->probe, child->dir);
    if (error) {
        path_result_note(child->result, "No folder can be made here: %s.", strerror(-error));
        child->result->writable = false;
    }
    return *child->probe->temp_dir;
}

static void write_large(struct child *child, usec_t duration)
{
    double most = fmin(MOST_WRITTEN, child->result->figures[FIG_FREE] / 10);
    if (child->result->chain.kind == STORAGE_MEMORY)
        most = fmin(fmin(most, MOST_IN_MEMORY), (double)memory_limit() / 10);
    if (!child->has_written && has_temp_dir(child))
        measure_writing(child->probe, (uint64_t)most, duration, &child->made);
    child->has_written = true;
}

static void find_files(struct child *child, usec_t duration)
{
    file_set_search(child->probe, child->real, duration, &child->found);
    child->result->is_empty = !child->found.large_count && !child->found.small.count;
}

/* Opens files to read. If those that were found are too small, it writes one. */
static void choose_files(struct child *child, usec_t duration)
{
    const struct file_set *found = &child->found;
    bool suffice =
        file_set_large_bytes(found) >= ENOUGH_TO_READ && found->large[0].size >= 2 * CHUNK;
    if (!suffice)
        write_large(child, duration);
    bool reads_own = child->made.large_count;
    child->can_read = read_source_open(child->probe, reads_own ? &child->made : found,
                                       child->backing, &child->source) == 0;
    if (!child->can_read)
        path_result_note(child->result, "No file was found to read, and none %s be written.",
                         child->plan->read_only ? "may" : "could");
    else if (!read_source_can_stream(&child->source))
        path_result_note(child->result, "The files here are too small to measure a stream.");
    else if (reads_own && child->result->chain.kind >= STORAGE_UNKNOWN)
        path_result_note(child->result,
                         "Reads are of a new file, which a server's or a host's cache "
                         "may hold. A folder with large files tells more.");
    if (*child->backing && child->source.backing < 0)
        path_result_note(child->result, "The cache of the loop device's file may have answered.");
}

static void read_at_random(struct child *child, usec_t duration)
{
    double *figures = child->result->figures;
    if (child->can_read)
        measure_random_reads(&child->source, duration);
    if (figures[FIG_RANDOM_READ] < memory_latency && child->result->chain.kind != STORAGE_MEMORY) {
        figures[FIG_RANDOM_READ] = figures[FIG_RANDOM_READ_TAIL] = figures[FIG_RANDOM_RATE] = NAN;
        path_result_note(child->result, "Reads are left out: a cache in memory answers them, and "
                                        "cannot be bypassed.");
        child->can_read = false;
    }
}

static void create_small(struct child *child, usec_t duration)
{
    if (has_temp_dir(child))
        measure_creates(child->probe, duration, &child->made);
}

/* The probe's own files serve if those that were found give no figure, and always for the locks. */
static void time_names(struct child *child, usec_t duration)
{
    const struct file_set *found = &child->found;
    const struct string_list *own = &child->made.small;
    const double *figures = child->result->figures;
    measure_lookups(child->probe, child->dir, duration / 3);
    measure_opens(child->probe, found, duration / 3);
    if (own->count)
        measure_locks(child->probe, own->items[0], true, duration / 3);
    else if (!child->result->is_empty)
        measure_locks(child->probe,
                      found->large_count ? found->large[0].path : found->small.items[0], false,
                      duration / 3);
    if (isnan(figures[FIG_OPEN]))
        measure_opens(child->probe, &child->made, duration / 3);
    if (starts_with(child->result->chain.type, "nfs") && (own->count || !child->result->is_empty) &&
        (isnan(figures[FIG_OPEN]) || isnan(figures[FIG_LOCK])))
        path_result_note(child->result,
                         "Opens or locks are left out: this node answered them itself, "
                         "as NFS allows for files that it has used lately.");
}

static void read_one_stream(struct child *child, usec_t duration)
{
    if (child->can_read && read_source_can_stream(&child->source))
        child->result->figures[FIG_STREAM] =
            measure_readers(&child->source, true, 1, duration) * CHUNK;
}

static void scale_streams(struct child *child, usec_t duration)
{
    if (child->result->figures[FIG_STREAM] > 0)
        measure_scaling(&child->source, true, duration);
}

static void scale_random_reads(struct child *child, usec_t duration)
{
    if (child->result->figures[FIG_RANDOM_RATE] > 0)
        measure_scaling(&child->source, false, duration);
}

static void read_small(struct child *child, usec_t duration)
{
    bool suffice = child->found.small.count >= ENOUGH_SMALL || !child->made.small.count;
    if (child->can_read || !child->source.count)
        measure_small_files(child->probe, suffice ? &child->found.small : &child->made.small,
                            duration);
}

static void wait_for_others(struct child *child, usec_t duration)
{
    while (probe_goes_on(child->probe, child->began + duration))
        usleep(1000);
}

static void load(struct child *child, usec_t duration)
{
    double *figures = child->result->figures;
    if (child->can_read && read_source_can_stream(&child->source))
        figures[FIG_STREAM_PEAK] =
            measure_readers(&child->source, true, LOAD_READERS, duration / 2) * CHUNK;
    if (child->can_read)
        figures[FIG_RANDOM_PEAK] =
            measure_readers(&child->source, false, LOAD_READERS, duration / 2);
}

struct step {
    const char *doing;
    void (*take)(struct child *child, usec_t duration);
    unsigned percent; /* of the plan's duration */
};

/* The most important figures come first. The large file is written only once: in the second step if
 * it is needed for reading, and otherwise in the last. */
static const struct step probe_steps[] = {
    {"looking for files", find_files, 5},
    {"choosing a file to read", choose_files, 15},
    {"reading at random", read_at_random, 10},
    {"creating files", create_small, 5},
    {"looking up, opening and locking", time_names, 6},
    {"reading one stream", read_one_stream, 33},
    {"reading many streams", scale_streams, 20},
    {"reading at random in parallel", scale_random_reads, 15},
    {"reading small files", read_small, 6},
    {"writing", write_large, 15},
    {0},
};

/* The wait lasts until a fixed time after the start, so that all nodes begin together. */
static const struct step load_steps[] = {
    {"looking for files", find_files, 5},
    {"choosing a file to read", choose_files, 15},
    {"waiting for the other nodes", wait_for_others, 50},
    {"reading in parallel", load, 100},
    {0},
};

static void run_steps(struct probe *probe, const struct probe_plan *plan)
{
    struct child child = {probe, &probe->result, plan, time_now(), .source.backing = -1};
    probe->step = "finding it";
    if (identify(&child) < 0 || borrow_figures(&child))
        return;
    const struct step *step = plan->load ? load_steps : probe_steps;
    for (; step->take && !probe->stop && !child.source.error; step++) {
        if (time_now() > child.began + max_u64(SECOND, plan->duration) * OVERTIME) {
            path_result_note(child.result, "It is so slow that the probe stopped before %s.",
                             step->doing);
            break;
        }
        probe->step = step->doing;
        step->take(&child, plan->duration * step->percent / 100);
    }
    if (child.source.error) {
        child.result->status = PATH_FAILED;
        snprintf(child.result->problem, RESULT_TEXT, "A read failed: %s",
                 strerror(-child.source.error));
    }
    probe->step = "cleaning up";
    read_source_close(&child.source);
    temp_dir_remove(probe);
}

enum { TICK = 20 * MILLISECOND };

static struct probe *own_probe; /* for the child's signal handler */

/* A path counts as hung after this long without an answer. */
static usec_t hang_timeout(usec_t duration)
{
    return max_u64(4 * SECOND, min_u64(30 * SECOND, 2 * duration));
}

usec_t probe_time_limit(usec_t duration)
{
    return 4 * duration + 5 * hang_timeout(duration);
}

static void ask_to_stop(int number)
{
    (void)number;
    own_probe->stop = true;
}

/* However the parent ends, the child lives on to remove its files. It closes the parent's
 * descriptors, so that no reader of a pipe waits for it if it hangs. */
static _Noreturn void child_main(struct probe *probe, const struct probe_plan *plan, pid_t parent)
{
    static const int stops[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t none;
    own_probe = probe;
    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++)
        sigaction(stops[i], &(struct sigaction){.sa_handler = ask_to_stop, .sa_flags = SA_RESTART},
                  NULL);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    close_from(0, NULL, 0);
    if (getppid() == parent)
        run_steps(probe, plan);
    probe->done = true;
    _exit(0);
}

/* Waits for the child. Returns 0, or -ETIMEDOUT if it hangs. Each tick counts for at most half a
 * second, so that time in which this process was stopped does not count. */
static int await_child(struct probe *probe, const struct probe_plan *plan, pid_t pid)
{
    usec_t silent = 0;
    usec_t waited = 0;
    uint64_t answers = 0;
    for (usec_t before = time_now(); waitpid(pid, NULL, WNOHANG) == 0;) {
        usleep(waited < SECOND / 10 ? TICK / 10 : TICK);
        usec_t passed = min_u64(time_now() - before, SECOND / 2);
        before = time_now();
        if (plan->progress && !plan->progress(plan->context, probe->step))
            probe->stop = true;
        waited += passed;
        silent = answers == probe->answers ? silent + passed : 0;
        answers = probe->answers;
        if (silent >
                (probe->stop && !*probe->temp_dir ? SECOND / 5 : hang_timeout(plan->duration)) ||
            waited > probe_time_limit(plan->duration))
            return -ETIMEDOUT;
    }
    return 0;
}

static uint64_t no_totals(const char *path)
{
    (void)path;
    return 0;
}

/* Describes a mount that hangs from the mount table alone, without touching it. */
static void describe_from_mounts(struct path_result *result)
{
    char path[PATH_MAX] = "";
    char resolved[PATH_MAX];
    struct mounts *mounts;
    if (result->chain.count || (*result->path != '/' && !getcwd(path, sizeof path)) ||
        mounts_read(NULL, &mounts) < 0)
        return;
    size_t length = strlen(path);
    if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", result->path) <
            PATH_MAX - length &&
        resolve_locally(mounts, path, resolved) == -EREMOTE)
        chain_of(&(struct machine){mounts, "/sys", no_totals}, resolved, &result->chain,
                 (char[PATH_MAX]){""});
    mounts_free(mounts);
}

static void unmap_probe(struct probe *const *probe)
{
    if (*probe != MAP_FAILED)
        munmap(*probe, sizeof **probe);
}

void probe_path(const char *path, const struct probe_plan *plan, struct path_result *out)
{
    usec_t began = time_now();
    AUTO(unmap_probe)
    struct probe *probe =
        mmap(NULL, sizeof *probe, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t parent = getpid();
    path_result_start(out, path);
    if (probe != MAP_FAILED) {
        probe->result = *out;
        probe->step = "starting";
    }
    pid_t pid = probe == MAP_FAILED ? -1 : fork();
    if (pid == 0)
        child_main(probe, plan, parent);
    if (pid < 0) {
        out->status = PATH_FAILED;
        snprintf(out->problem, RESULT_TEXT, "The probe cannot start: %s", strerror(errno));
        return;
    }
    bool ended = await_child(probe, plan, pid) == 0;
    probe->stop = true;
    *out = probe->result;
    out->seconds = seconds_since(began);
    if (!probe->done) {
        out->status = ended ? PATH_FAILED : PATH_HUNG;
        snprintf(out->problem, RESULT_TEXT, "%s while %s",
                 ended ? "The probe was killed" : "It stopped answering", probe->step);
        describe_from_mounts(out);
    }
    /* A child that has files to remove is left alive, to do so when the storage is back. */
    if (!ended && !*probe->temp_dir)
        kill(pid, SIGKILL);
    if (*probe->temp_dir) {
        out->note_count -= out->note_count == RESULT_NOTES;
        path_result_note(out, "%s may be left behind.", probe->temp_dir);
    }
}

static void add_once(struct string_list *paths, const char *path)
{
    if (path && *path && !string_list_has(paths, path))
        (void)string_list_add(paths, path);
}

void probe_default_paths(struct string_list *paths, bool only_here)
{
    static struct scratch found[SCRATCH_MAX];
    struct mounts *mounts;
    AUTO_FREE char *here = getcwd(NULL, 0);
    add_once(paths, here ? here : ".");
    if (only_here)
        return;
    add_once(paths, getenv("HOME"));
    add_once(paths, "/");
    if (mounts_read(NULL, &mounts) < 0)
        return;
    for (size_t i = 0, count = scratch_find(mounts, found); i < count; i++)
        add_once(paths, found[i].path);
    mounts_free(mounts);
}
