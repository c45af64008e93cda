#include "why/record.h"

#include "sys/path.h"
#include "util/text.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *key, *label;
    enum part part;
} activities[ACT_COUNT] = {
    [ACT_OPEN] = {"open", "opens", PART_OPENS},
    [ACT_LOOKUP] = {"lookup", "lookups", PART_OPENS},
    [ACT_LIST] = {"list", "listings", PART_OPENS},
    [ACT_CLOSE] = {"close", "closes", PART_OPENS},
    [ACT_CHANGE] = {"change", "creates, renames and removes", PART_WRITES},
    [ACT_READ_SMALL] = {"read_small", "reads near a file's start", PART_READS},
    [ACT_READ_RANDOM] = {"read_random", "reads after a jump", PART_READS},
    [ACT_READ_STREAM] = {"read_stream", "reads in a row", PART_READS},
    [ACT_WRITE] = {"write", "writes", PART_WRITES},
    [ACT_SYNC] = {"sync", "syncs", PART_SYNCS},
    [ACT_LOCK] = {"lock", "locks", PART_LOCKS},
    [ACT_FAULT] = {"fault", "page faults", PART_FAULTS},
    [ACT_COMPUTE] = {"compute", "computing", PART_COMPUTING},
    [ACT_CPU_WAIT] = {"cpu_wait", "waiting for a CPU", PART_CPU_WAIT},
    [ACT_OTHER] = {"other", "other waits", PART_OTHER},
    [ACT_HIDDEN] = {"hidden", "hidden waits", PART_OTHER},
};

static const struct {
    const char *key, *label;
} parts[PART_COUNT] = {
    [PART_COMPUTING] = {"computing", "computing"},
    [PART_CPU_WAIT] = {"cpu_wait", "waiting for a CPU"},
    [PART_OPENS] = {"opens", "opens and lookups"},
    [PART_READS] = {"reads", "reads"},
    [PART_WRITES] = {"writes", "writes"},
    [PART_SYNCS] = {"syncs", "syncs"},
    [PART_LOCKS] = {"locks", "locks"},
    [PART_FAULTS] = {"page_faults", "page faults"},
    [PART_OTHER] = {"other_waits", "other waits"},
};

void record_copy(struct record *to, const struct record *from)
{
    memcpy(to, from, offsetof(struct record, dirs));
    memcpy(to->dirs, from->dirs, from->dir_count * sizeof *to->dirs);
    memcpy(to->libraries, from->libraries, from->library_count * sizeof *to->libraries);
    memcpy(to->settings, from->settings, from->setting_count * sizeof *to->settings);
    memcpy(to->moments, from->moments, from->moment_count * sizeof *to->moments);
}

const char *activity_key(enum activity activity)
{
    return activities[activity].key;
}

const char *activity_label(enum activity activity)
{
    return activities[activity].label;
}

const char *part_key(enum part part)
{
    return parts[part].key;
}

const char *use_key(enum file_use use)
{
    static const char *const keys[USE_COUNT] = {
        [USE_SMALL] = "small", [USE_DENSE] = "dense",     [USE_SPARSE] = "sparse",
        [USE_MADE] = "made",   [USE_UPDATED] = "updated", [USE_LISTED] = "listed",
    };
    return keys[use];
}

const char *part_label(enum part part)
{
    return parts[part].label;
}

enum part part_of(enum activity activity)
{
    return activities[activity].part;
}

double part_seconds(const double seconds[static ACT_COUNT], enum part part)
{
    double sum = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        sum += part_of(activity) == part ? seconds[activity] : 0;
    return sum;
}

double storage_seconds(const double seconds[static ACT_COUNT])
{
    double sum = 0;
    for (enum activity activity = 0; activity <= ACT_FAULT; activity++)
        sum += seconds[activity];
    return sum;
}

double timed_seconds(const struct record *record, enum part part)
{
    static const double sampling_error = 1.3;
    double timed = 0;
    for (enum activity kind = 0; kind < ACT_CALLS; kind++)
        timed += part_of(kind) == part ? record->calls[kind].slow_seconds : 0;
    double sampled = part_seconds(record->thread_seconds, part);
    return sampled > timed * sampling_error ? sampled : timed;
}

double reading_seconds(const struct record *record)
{
    double share = part_seconds(record->seconds, PART_READS) + record->seconds[ACT_FAULT];
    return record->work.reading > share ? record->work.reading : share;
}

double calls_quantile(const struct calls *calls, double share)
{
    double total = 0;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        total += (double)calls->buckets[bucket];
    double left = total * share;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
        double held = (double)calls->buckets[bucket];
        double start = (double)latency_bucket_start(bucket);
        if (held > 0 && left <= held)
            return (start + ((double)latency_bucket_start(bucket + 1) - start) * left / held) / 1e6;
        left -= held;
    }
    return 0;
}

/* A directory with less than the first share of all waiting is merged into its parent. The one that
 * is blamed holds at least the second share of the waiting on its mount. */
static const double negligible = 0.01, most = 0.7;

static double cost_of(const struct dir *dir)
{
    return storage_seconds(dir->seconds) + dir->seconds[ACT_HIDDEN];
}

static struct dir *find_dir(struct record *record, const char *path, const struct dir *except)
{
    for (struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++)
        if (at != except && strcmp(at->location.path, path) == 0)
            return at;
    return NULL;
}

bool location_go_up(struct location *location)
{
    char *path = location->path;
    char *slash = strrchr(path, '/');
    if (!slash || !slash[1] || strlen(path) <= strlen(location->mount))
        return false;
    slash[slash == path] = '\0';
    return true;
}

static int by_cost(const void *left, const void *right)
{
    double a = cost_of(left);
    double b = cost_of(right);
    return (a < b) - (a > b);
}

/* Moves each directory that costs no more than `limit` one level up. Says whether any moved. */
static bool merge_upward(struct record *record, double limit)
{
    bool moved = false;
    for (size_t i = record->dir_count; i-- > 0;) {
        struct dir *dir = &record->dirs[i];
        if (cost_of(dir) > limit || !location_go_up(&dir->location))
            continue;
        moved = true;
        dir->listings = 0;
        struct dir *parent = find_dir(record, dir->location.path, dir);
        if (!parent)
            continue;
        for (enum activity activity = 0; activity < ACT_COUNT; activity++)
            parent->seconds[activity] += dir->seconds[activity];
        *dir = record->dirs[--record->dir_count];
    }
    return moved;
}

static void make_room(struct record *record)
{
    qsort(record->dirs, record->dir_count, sizeof *record->dirs, by_cost);
    double limit = cost_of(&record->dirs[RECORD_DIRS / 2]);
    while (record->dir_count > RECORD_DIRS * 3 / 4 && merge_upward(record, limit))
        continue;
}

struct dir *dirs_entry(struct record *record, const struct location *location)
{
    if (record->dir_count == RECORD_DIRS)
        make_room(record);
    struct dir *dir = find_dir(record, location->path, NULL);
    if (!dir && record->dir_count < RECORD_DIRS) {
        dir = &record->dirs[record->dir_count++];
        *dir = (struct dir){.location = *location};
    }
    return dir;
}

void dirs_finish(struct record *record)
{
    while (merge_upward(record, storage_seconds(record->seconds) * negligible))
        continue;
    qsort(record->dirs, record->dir_count, sizeof *record->dirs, by_cost);
}

static double weigh(const struct dir *dir, const double weights[static ACT_COUNT])
{
    double sum = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        sum += dir->seconds[activity] * weights[activity];
    return sum;
}

static double weigh_under(const struct record *record, const double weights[static ACT_COUNT],
                          const char *mount, const char *top)
{
    double sum = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++)
        if (strcmp(at->location.mount, mount) == 0 && path_below(at->location.path, top))
            sum += weigh(at, weights);
    return sum;
}

bool dirs_blame(const struct record *record, const double weights[static ACT_COUNT],
                struct location *out)
{
    const struct dir *worst = NULL;
    double on_mount = 0;
    for (const struct dir *at = record->dirs; at < record->dirs + record->dir_count; at++) {
        double sum = weigh_under(record, weights, at->location.mount, "/");
        if (sum > on_mount ||
            (worst && sum >= on_mount && weigh(at, weights) > weigh(worst, weights))) {
            worst = at;
            on_mount = sum;
        }
    }
    if (!worst)
        return false;
    *out = worst->location;
    while (weigh_under(record, weights, out->mount, out->path) < on_mount * most &&
           location_go_up(out))
        continue;
    return true;
}

double dirs_remote_share(const struct record *record, const double weights[static ACT_COUNT])
{
    double all = 0;
    double remote = 0;
    for (size_t i = 0; i < record->dir_count; i++) {
        all += weigh(&record->dirs[i], weights);
        remote += record->dirs[i].location.remote ? weigh(&record->dirs[i], weights) : 0;
    }
    return all > 0 ? remote / all : 0;
}

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The families of libraries, by the prefixes of their names. */
static const struct {
    const char *family;
    const char *const *names;
} families[] = {
    {"BLAS", LIST("libblas", "libcblas", "libopenblas", "libscipy_openblas", "libmkl", "libblis",
                  "libatlas", "libsatlas", "libtatlas", "libflexiblas", "liblapack", "libarmpl",
                  "libRblas")},
    {"HDF5", LIST("libhdf5")},
    {"OpenMP", LIST("libgomp", "libomp", "libiomp")},
    {"FFT", LIST("libfftw")},
    {"MPI", LIST("libmpi")},
    {"CUDA", LIST("libcuda", "libcublas", "libcudnn", "libcufft", "libnccl")},
    {"PyTorch", LIST("libtorch")},
    {"memory allocator", LIST("libjemalloc", "libtcmalloc", "libmimalloc", "libasan")},
};

static const char *const *const tuning = LIST(
    "OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OMP_DYNAMIC", "OMP_PROC_BIND", "OMP_PLACES",
    "OMP_SCHEDULE", "OMP_WAIT_POLICY", "GOMP_CPU_AFFINITY", "GOMP_SPINCOUNT", "KMP_AFFINITY",
    "KMP_BLOCKTIME", "MKL_NUM_THREADS", "MKL_DYNAMIC", "MKL_THREADING_LAYER", "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS", "MKL_DEBUG_CPU_TYPE", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE",
    "GOTO_NUM_THREADS", "BLIS_NUM_THREADS", "FLEXIBLAS", "NUMEXPR_NUM_THREADS",
    "NUMEXPR_MAX_THREADS", "NUMBA_NUM_THREADS", "NUMBA_DISABLE_JIT", "NPY_DISABLE_CPU_FEATURES",
    "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "RAYON_NUM_THREADS", "JULIA_NUM_THREADS",
    "GOMAXPROCS", "BLOSC_NTHREADS", "HDF5_USE_FILE_LOCKING", "MALLOC_ARENA_MAX", "PYTHONMALLOC",
    "PYTHONTRACEMALLOC", "CUDA_LAUNCH_BLOCKING");

static const char *const *const locating = LIST("LD_LIBRARY_PATH", "CONDA_DEFAULT_ENV");

const char *library_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *library_family(const char *path)
{
    const char *own = library_name(path);
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const char *const *name = families[i].names; *name; name++)
            if (starts_with(own, *name))
                return families[i].family;
    return NULL;
}

bool has_library_family(const struct record *record, const char *family)
{
    for (size_t i = 0; i < record->library_count; i++) {
        const char *own = library_family(record->libraries[i].path);
        if (own && strcmp(own, family) == 0)
            return true;
    }
    return false;
}

const char *setting_value(const struct record *record, const char *name)
{
    for (size_t i = 0; i < record->setting_count; i++)
        if (strcmp(record->settings[i].name, name) == 0)
            return record->settings[i].value;
    return NULL;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

bool setting_tunes(const char *name)
{
    return is_among(name, tuning);
}

bool setting_is_recorded(const char *name)
{
    return setting_tunes(name) || is_among(name, locating);
}
