#include "probe/measure.h"

#include "node/mounts.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LEAST_SAMPLES = 3, MOST_SAMPLES = 20000 };

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double time_requests(struct probe *probe, enum figure figure, usec_t duration,
                     double (*request)(void *context), void *context)
{
    AUTO_FREE double *samples = calloc(MOST_SAMPLES, sizeof *samples);
    usec_t deadline = time_now() + duration;
    double sum = 0;
    size_t count = 0;
    while (samples && count < MOST_SAMPLES && (samples[count] = request(context)) >= 0) {
        sum += samples[count++];
        if (!probe_goes_on(probe, count < LEAST_SAMPLES ? FOREVER : deadline))
            break;
    }
    if (count >= LEAST_SAMPLES) {
        qsort(samples, count, sizeof *samples, by_value);
        probe->result.figures[figure] = samples[count / 2] * 1000;
        probe->result.figures[figure + 1] = samples[count * 99 / 100] * 1000;
    }
    return count >= LEAST_SAMPLES && sum > 0 ? (double)count / sum : (double)NAN;
}

/* SplitMix64. */
uint64_t probe_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t probe_seed(void)
{
    uint64_t state = (uint64_t)(precise_seconds() * 1e9) ^ (uint64_t)getpid() << 40;
    return probe_random(&state);
}

enum { MOST_SMALL = 4000, MOST_DIRS = 4000, ENTRIES_PER_DIR = 2000, ENOUGH_SMALL = 500 };

#define ENOUGH_BYTES (UINT64_C(2) << 30)

struct search {
    struct probe *probe;
    struct file_set *files;
    struct mounts *mounts;
    const struct mount *home;
    struct string_list *dirs; /* all that were found, in the order of the search */
    usec_t deadline;
};

static void file_set_add(struct file_set *files, const char *path, uint64_t size)
{
    if (size <= CHUNK && files->small.count < MOST_SMALL)
        (void)string_list_add(&files->small, path);
    size_t at = files->large_count;
    if (size < BLOCK || (at == LARGE_FILES && size <= files->large[at - 1].size))
        return;
    char *copy = strdup(path);
    if (!copy)
        return;
    if (at == LARGE_FILES)
        free(files->large[--at].path);
    files->large_count = at + 1;
    for (; at > 0 && files->large[at - 1].size < size; at--)
        files->large[at] = files->large[at - 1];
    files->large[at] = (struct found_file){copy, size};
}

uint64_t file_set_large_bytes(const struct file_set *files)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < files->large_count; i++)
        bytes += files->large[i].size;
    return bytes;
}

/* Sparse files are left out: a hole is read without the disk, and a file with no blocks may have to
 * be recalled from tape. */
static void consider(struct file_set *files, const char *path, const struct stat *st)
{
    bool is_own = st->st_uid == geteuid();
    if (S_ISREG(st->st_mode) && st->st_size > 0 && st->st_blocks * 512 >= st->st_size / 2 &&
        ((is_own && st->st_mode & S_IRUSR) || st->st_mode & S_IROTH || access(path, R_OK) == 0))
        file_set_add(files, path, (uint64_t)st->st_size);
}

/* Names that start with a dot are skipped, since they hold secrets and other probes' files. Another
 * mount is not even looked at, since it may hang. */
static void search_dir(struct search *search, const char *dir)
{
    AUTO_CLOSEDIR DIR *entries = opendir(dir);
    const struct dirent *entry;
    for (int count = 0; entries && count < ENTRIES_PER_DIR && (entry = readdir(entries)); count++) {
        char path[PATH_MAX];
        struct stat st = {.st_mode = S_IFDIR};
        if (*entry->d_name == '.' || entry->d_type == DT_LNK ||
            snprintf(path, sizeof path, "%s/%s", dir[1] ? dir : "", entry->d_name) >= PATH_MAX ||
            mounts_find(search->mounts, path) != search->home ||
            (entry->d_type != DT_DIR &&
             fstatat(dirfd(entries), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0))
            continue;
        if (S_ISDIR(st.st_mode) && search->dirs->count < MOST_DIRS)
            (void)string_list_add(search->dirs, path);
        consider(search->files, path, &st);
        if (!probe_goes_on(search->probe, search->deadline) && search->files->large_count)
            break;
    }
}

void file_set_search(struct probe *probe, const char *path, usec_t duration, struct file_set *files)
{
    AUTO(string_list_clear) struct string_list dirs = {0};
    struct search search = {probe, files, .dirs = &dirs, .deadline = time_now() + duration};
    struct stat st;
    if (stat(path, &st) == 0)
        consider(files, path, &st);
    if (mounts_read(NULL, &search.mounts) < 0)
        return;
    search.home = mounts_find(search.mounts, path);
    (void)string_list_add(&dirs, path);
    for (size_t i = 0; i < dirs.count; i++) {
        search_dir(&search, dirs.items[i]);
        /* If nothing has been found, searching longer is still cheaper than writing a file. */
        if (!probe_goes_on(probe, search.deadline + (files->large_count ? 0 : 2 * duration)) ||
            (file_set_large_bytes(files) >= ENOUGH_BYTES && files->small.count >= ENOUGH_SMALL))
            break;
    }
    mounts_free(search.mounts);
}

int open_to_read(const char *path, bool *direct)
{
    static const int base = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW;
    for (int extra = O_NOATIME | (*direct ? O_DIRECT : 0);;) {
        int fd = open(path, base | extra);
        int refused = errno == EPERM ? O_NOATIME : errno == EINVAL ? O_DIRECT : 0;
        *direct = extra & O_DIRECT;
        if (fd >= 0 || !(extra & refused))
            return fd < 0 ? -errno : fd;
        extra &= ~refused;
    }
}

/* Lookups are limited, because each leaves a negative entry in the kernel's dentry cache. */
enum { MOST_LOOKUPS = 500 };

struct lookups {
    int dir;
    uint64_t state, count;
};

static double look_up(void *context)
{
    struct lookups *lookups = context;
    char name[40];
    struct stat st;
    if (lookups->count++ == MOST_LOOKUPS)
        return -EDQUOT;
    snprintf(name, sizeof name, ".hither-%016" PRIx64, probe_random(&lookups->state));
    double began = precise_seconds();
    if (fstatat(lookups->dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    return errno == ENOENT ? precise_seconds() - began : -errno;
}

void measure_lookups(struct probe *probe, const char *dir, usec_t duration)
{
    AUTO_CLOSE int fd = open(dir, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        (void)time_requests(probe, FIG_LOOKUP, duration, look_up,
                            &(struct lookups){fd, probe_seed(), 0});
}

/* Calls that take fewer seconds than this did not go to the server. */
static double least_round_trip(const struct probe *probe)
{
    double lookup = probe->result.figures[FIG_LOOKUP];
    return starts_with(probe->result.chain.type, "nfs") && lookup > 0 ? lookup / 1000 / 2 : 0;
}

/* So many more calls than there are files show that none goes to the server any more. */
enum { SPARE_TRIES = 4 };

struct opens {
    const struct file_set *files;
    size_t next;
    double least;
};

static double open_one(void *context)
{
    struct opens *opens = context;
    const struct file_set *files = opens->files;
    size_t count = files->small.count + files->large_count;
    for (size_t tries = 0; tries < count + SPARE_TRIES; tries++) {
        size_t at = opens->next++ % count;
        const char *path = at < files->small.count ? files->small.items[at]
                                                   : files->large[at - files->small.count].path;
        double began = precise_seconds();
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        double took = precise_seconds() - began;
        if (fd < 0 || close(fd) < 0)
            return -errno;
        if (took >= opens->least)
            return took;
    }
    return -EALREADY;
}

void measure_opens(struct probe *probe, const struct file_set *files, usec_t duration)
{
    struct opens opens = {files, 0, least_round_trip(probe)};
    if (files->large_count || files->small.count)
        (void)time_requests(probe, FIG_OPEN, duration, open_one, &opens);
}

struct locks {
    int fd;
    bool is_own, held;
    double least;
    int error; /* of the last call */
};

static double lock_once(void *context)
{
    struct locks *locks = context;
    for (int tries = 0; tries < SPARE_TRIES; tries++) {
        struct flock range = {.l_type = locks->held ? F_UNLCK : F_RDLCK, .l_len = 1};
        locks->held = locks->is_own && !locks->held;
        double began = precise_seconds();
        locks->error = fcntl(locks->fd, locks->is_own ? F_SETLK : F_GETLK, &range) < 0 ? -errno : 0;
        double took = precise_seconds() - began;
        if (locks->error || took >= locks->least)
            return locks->error ? locks->error : took;
    }
    return -EALREADY;
}

/* Its own file is opened for writing, as SQLite does, which gives up a delegation for reading. */
void measure_locks(struct probe *probe, const char *file, bool is_own, usec_t duration)
{
    AUTO_CLOSE int fd =
        is_own ? open(file, O_RDWR | O_CLOEXEC) : open_to_read(file, &(bool){false});
    struct locks locks = {.fd = fd, .is_own = is_own, .least = least_round_trip(probe)};
    if (fd >= 0 && !(time_requests(probe, FIG_LOCK, duration, lock_once, &locks) > 0) &&
        (locks.error == -ENOLCK || locks.error == -ENOSYS || locks.error == -EOPNOTSUPP))
        path_result_note(&probe->result, "Locks do not work here, which SQLite and HDF5 need.");
}

enum { MOST_CREATES = 200, LEAST_CREATES = 3, LEAST_CHUNKS = 4, FILE_PATH = PATH_MAX + 16 };

int temp_dir_make(struct probe *probe, const char *parent)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/.hither-probe-XXXXXX", parent[1] ? parent : "") >= PATH_MAX)
        return -ENAMETOOLONG;
    if (!mkdtemp(path))
        return -errno;
    memcpy(probe->temp_dir, path, sizeof path);
    return 0;
}

/* It tries several times, because NFS keeps a file that was just closed and removed under a hidden
 * name for a moment. */
void temp_dir_remove(struct probe *probe)
{
    for (int tries = 0; *probe->temp_dir && tries < 10; tries++) {
        DIR *entries = opendir(probe->temp_dir);
        for (const struct dirent *entry; entries && (entry = readdir(entries)); probe->answers++)
            if (*entry->d_name != '.')
                (void)unlinkat(dirfd(entries), entry->d_name, 0);
        if (entries)
            closedir(entries);
        if (rmdir(probe->temp_dir) == 0 || errno == ENOENT)
            *probe->temp_dir = '\0';
        else
            usleep(50000);
    }
}

/* Puts a random word at every `step` bytes. */
static void fill(uint64_t *words, size_t size, size_t step, uint64_t *state)
{
    for (size_t i = 0; i < size / sizeof *words; i += step / sizeof *words)
        words[i] = probe_random(state);
}

/* Returns the bytes written, or 0 after a failure. Without O_DIRECT each chunk is synced, since a
 * single sync at the end could take any time. */
static uint64_t write_chunks(struct probe *probe, int fd, bool direct, uint64_t most,
                             usec_t duration)
{
    uint64_t state = probe_seed();
    AUTO_FREE uint64_t *chunk = aligned_alloc(BLOCK, CHUNK);
    uint64_t size = 0;
    int error = chunk ? 0 : -ENOMEM;
    if (chunk)
        fill(chunk, CHUNK, sizeof *chunk, &state);
    usec_t began = time_now();
    while (!error && size + CHUNK <= most &&
           probe_goes_on(probe, began + duration * (size < LEAST_CHUNKS * CHUNK ? 5 : 1))) {
        fill(chunk, CHUNK, BLOCK, &state); /* so that no two blocks can be deduplicated */
        error = write_all_at(fd, chunk, CHUNK, size);
        if (!error && !direct && fdatasync(fd) < 0)
            error = -errno;
        size += error ? 0 : CHUNK;
    }
    if (!error && fdatasync(fd) < 0)
        error = -errno;
    if (error)
        path_result_note(&probe->result, "Writing failed: %s.", strerror(-error));
    else if (size)
        probe->result.figures[FIG_WRITE] = (double)size / seconds_since(began);
    return error ? 0 : size;
}

void measure_writing(struct probe *probe, uint64_t most, usec_t duration, struct file_set *made)
{
    char path[FILE_PATH];
    snprintf(path, sizeof path, "%s/large", probe->temp_dir);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    uint64_t size = write_chunks(probe, fd, fcntl(fd, F_SETFL, O_DIRECT) == 0, most, duration);
    if (close(fd) == 0 && size)
        file_set_add(made, path, size);
}

void measure_creates(struct probe *probe, usec_t duration, struct file_set *made)
{
    uint64_t block[BLOCK / sizeof(uint64_t)];
    uint64_t state = probe_seed();
    usec_t began = time_now();
    int count = 0;
    while (count < MOST_CREATES &&
           probe_goes_on(probe, count < LEAST_CREATES ? FOREVER : began + duration)) {
        char path[FILE_PATH];
        snprintf(path, sizeof path, "%s/%d", probe->temp_dir, count);
        fill(block, BLOCK, sizeof *block, &state);
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        int error = fd < 0 ? -errno : write_all_at(fd, block, BLOCK, 0);
        if (fd < 0 || close(fd) < 0 || error)
            return;
        file_set_add(made, path, BLOCK);
        count++;
    }
    if (count)
        probe->result.figures[FIG_CREATES] = count / seconds_since(began);
}
