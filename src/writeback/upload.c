#include "writeback/upload.h"
#include "cache/trees.h"
#include "shm/files.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/pool.h"
#include "writeback/entries.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MAX_IN_FLIGHT = 32 * MIB,
    LEAST_WEIGHT = BLOCK_SIZE, /* what a request that is all round trips counts as */
    PIECES_A_SECOND = 8,
};

static _Thread_local bool holds_place;
static _Thread_local uint64_t place; /* what it still has of the bytes in flight */

static uint64_t microseconds(void)
{
    return (uint64_t)(clock_now() * SECOND);
}

void limiter_init(struct limiter *limiter, uint64_t rate)
{
    *limiter = (struct limiter){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .rate = rate};
    throttle_init(&limiter->throttle, MAX_IN_FLIGHT);
}

uint32_t limiter_piece(const struct limiter *limiter)
{
    return limiter->rate
               ? (uint32_t)min_u64(MAX_REQUEST, max_u64(limiter->rate / PIECES_A_SECOND, 4 * KIB))
               : MAX_REQUEST;
}

double limiter_reserve(struct limiter *limiter, uint64_t bytes)
{
    if (!limiter->rate)
        return 0;
    pthread_mutex_lock(&limiter->lock);
    double now = clock_now();
    double from = limiter->paid_to > now ? limiter->paid_to : now;
    double due = limiter->paid_to = from + (double)bytes / (double)limiter->rate;
    pthread_mutex_unlock(&limiter->lock);
    return due;
}

struct turn limiter_enter(struct limiter *limiter, uint64_t bytes)
{
    uint64_t weight = max_u64(bytes, LEAST_WEIGHT);
    pthread_mutex_lock(&limiter->lock);
    limiter->in_flight -= place;
    place = 0;
    while (!throttle_admits(&limiter->throttle, limiter->in_flight))
        pthread_cond_wait(&limiter->room, &limiter->lock);
    limiter->in_flight += weight;
    if (limiter->in_flight < limiter->throttle.limit)
        pthread_cond_signal(&limiter->room);
    pthread_mutex_unlock(&limiter->lock);
    return (struct turn){weight, microseconds()};
}

void limiter_leave(struct limiter *limiter, struct turn turn)
{
    pthread_mutex_lock(&limiter->lock);
    place = holds_place ? turn.weight : 0;
    limiter->in_flight -= turn.weight - place;
    throttle_done(&limiter->throttle, turn.weight, turn.began, microseconds());
    if (limiter->in_flight < limiter->throttle.limit)
        pthread_cond_signal(&limiter->room);
    pthread_mutex_unlock(&limiter->lock);
}

void limiter_hold(void)
{
    holds_place = true;
}

void limiter_unhold(struct limiter *limiter)
{
    pthread_mutex_lock(&limiter->lock);
    limiter->in_flight -= place;
    place = 0;
    holds_place = false;
    pthread_cond_signal(&limiter->room);
    pthread_mutex_unlock(&limiter->lock);
}

static const double sleep_slice = 0.05;

int upload_begin(struct upload *upload, struct spool *spool, struct upload_status *status)
{
    *upload = (struct upload){spool, status, .local = -1, .dest = -1};
    upload->replaces_all = spool->config.replaces;
    limiter_init(&upload->limiter, spool->config.rate);
    upload->in_memory = spool_is_in_memory(spool);
    upload->journal = journal_open(spool); /* a full disk must not keep the output from going */
    return entries_init(&upload->entries, &spool->config.last)
               ? journal_load(spool, &upload->entries)
               : -ENOMEM;
}

void upload_end(struct upload *upload)
{
    close_open(&upload->local);
    close_open(&upload->dest);
    close_open(&upload->journal);
    entries_free(&upload->entries);
}

/* The job may have removed its directory and made it again, as Zarr does. */
int upload_scan(struct upload *upload)
{
    char failed_path[PATH_MAX];
    const char *local = upload->spool->local;
    close_open(&upload->local);
    upload->local = open(local, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int error = entries_scan(&upload->entries, local, failed_path);
    upload->status->lacks_dir = upload->local < 0;
    upload->status->specials = upload->entries.specials;
    if (!spool_exists(upload->spool))
        return upload_fail(upload, UPLOAD_SPOOL_GONE, upload->spool->path, "");
    if (upload->local < 0 && upload->spool->config.is_shared) {
        char above[PATH_MAX]; /* it was not the job that removed this too */
        snprintf(above, sizeof above, "%s", local);
        if (access(dirname(above), F_OK) < 0)
            return upload_fail(upload, UPLOAD_NO_DESTINATION, local, "");
    }
    return error ? upload_fail(upload, error, local, failed_path) : 0;
}

int destination_open(struct upload *upload)
{
    const struct spool_config *config = &upload->spool->config;
    char path[PATH_MAX];
    struct statfs storage;
    if (upload->dest >= 0)
        return 0;
    snprintf(path, sizeof path, "%s", config->destination);
    const char *dir = config->is_zip ? dirname(path) : path;
    upload->dest = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = upload->dest < 0 || fstatfs(upload->dest, &storage) < 0 ? -errno
                : (uint64_t)storage.f_type != config->storage_type      ? UPLOAD_NOT_MOUNTED
                                                                        : 0;
    if (!error)
        return 0;
    close_open(&upload->dest);
    return upload_fail(upload, error == -ENOENT ? UPLOAD_NO_DESTINATION : error, dir, "");
}

void destination_close(struct upload *upload)
{
    close_open(&upload->dest);
}

bool upload_is_stopped(const struct upload *upload)
{
    double stop_at = upload->status->stop_at;
    return stop_at > 0 && clock_now() >= stop_at;
}

bool upload_sleep(const struct upload *upload, double time)
{
    for (double left; !upload_is_stopped(upload);) {
        if ((left = time - clock_now()) <= 0)
            return true;
        struct timespec pause = clock_timespec(left < sleep_slice ? left : sleep_slice);
        (void)nanosleep(&pause, NULL);
    }
    return false;
}

int upload_fail(struct upload *upload, int error, const char *dir, const char *path)
{
    struct upload_status *status = upload->status;
    if (!status->error) {
        status->error = error;
        snprintf(status->failed_path, PATH_MAX, "%.2000s%s%.2000s", dir, *path ? "/" : "", path);
    }
    return error;
}

int temp_path(const struct upload *upload, const char *path, uint32_t number, const char *rest,
              char out[static PATH_MAX])
{
    const char *slash = strrchr(path, '/');
    return snprintf(out, PATH_MAX, "%.*s" TEMP_PREFIX "%s-%" PRIu32 "%s",
                    slash ? (int)(slash + 1 - path) : 0, path, upload->spool->id, number,
                    rest) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}

bool temp_discard(struct upload *upload, const char *path)
{
    struct stat st;
    remove_tree(upload->dest, path);
    bool is_gone = fstatat(upload->dest, path, &st, AT_SYMLINK_NOFOLLOW) < 0 &&
                   (errno == ENOENT || errno == ENAMETOOLONG);
    if (!is_gone)
        upload->has_leftover_temps = true;
    return is_gone;
}

bool error_concerns_name(int error)
{
    return error == -EISDIR || error == -ENOTDIR || error == -ENAMETOOLONG || error == -EINVAL ||
           error == -EILSEQ || error == -ELOOP || error == -EACCES || error == -EPERM ||
           error == -EFBIG || error == UPLOAD_NAMES_LOCAL;
}

bool error_is_unsupported(int error)
{
    return error == -EPERM || error == -ENOTSUP || error == -ENOSYS || error == -EINVAL;
}

struct step {
    struct spool_entry *entry;
    unsigned stage; /* the highest goes first */
    int error;
};

struct stage {
    struct upload *upload;
    int (*work)(struct upload *, struct spool_entry *);
    struct step *steps;
};

static int by_stage(const void *left, const void *right)
{
    unsigned a = ((const struct step *)left)->stage;
    unsigned b = ((const struct step *)right)->stage;
    return (a < b) - (a > b);
}

static void take_step(void *context, size_t index)
{
    const struct stage *stage = context;
    struct step *step = &stage->steps[index];
    struct turn turn = limiter_enter(&stage->upload->limiter, 0);
    step->error =
        upload_is_stopped(stage->upload) ? UPLOAD_STOPPED : stage->work(stage->upload, step->entry);
    limiter_leave(&stage->upload->limiter, turn);
}

int for_entries(struct upload *upload,
                bool (*wanted)(const struct upload *, const struct spool_entry *),
                int (*work)(struct upload *, struct spool_entry *))
{
    const struct entries *entries = &upload->entries;
    const char *destination = upload->spool->config.destination;
    struct step *steps = calloc(entries->count, sizeof *steps);
    size_t count = 0;
    if (!steps)
        return upload_fail(upload, -ENOMEM, destination, "");
    for (size_t i = 0; i < entries->count; i++) {
        struct spool_entry *entry = entries->list[i];
        bool is_dir = entry->children || S_ISDIR(entry->sent.mode);
        if (wanted(upload, entry))
            steps[count++] = (struct step){entry, is_dir ? entry->depth : UINT_MAX, 0};
    }
    qsort(steps, count, sizeof *steps, by_stage);
    int error = count ? destination_open(upload) : 0;
    for (size_t first = 0, end = 0; !error && first < count; first = end) {
        while (end < count && steps[end].stage == steps[first].stage)
            end++;
        pool_run(end - first, UPLOAD_THREADS, take_step,
                 &(struct stage){upload, work, steps + first});
        for (size_t i = first; i < end && !error; i++)
            if (steps[i].error)
                error = upload_fail(upload, steps[i].error, destination, steps[i].entry->path);
    }
    free(steps);
    return error;
}
