#include "writeback/upload.h"

#include "shm/blocks.h"
#include "shm/stats.h"
#include "sys/numbers.h"
#include "util/files.h"
#include "util/pool.h"
#include "writeback/destination.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    MAX_IN_FLIGHT = 32 * MIB,
    MIN_WEIGHT = BLOCK_SIZE, /* the bytes that a request without data counts as */
    PIECES_A_SECOND = 8,
    STOP_POLL = 50 * MILLISECOND,
};

int upload_begin(struct upload *upload, struct spool *spool, struct upload_status *status)
{
    *upload = (struct upload){
        spool, status,
        .limiter = {.lock = PTHREAD_MUTEX_INITIALIZER, .room = PTHREAD_COND_INITIALIZER},
        .local = -1, .dest = -1};
    throttle_init(&upload->limiter.throttle, MAX_IN_FLIGHT);
    upload->replaces_all = spool->config.replaces;
    upload->in_memory = spool_is_in_memory(spool);
    upload->journal = journal_open(spool); /* may fail: a full disk must not stop the upload */
    return entries_load(&upload->entries, spool);
}

void upload_end(struct upload *upload)
{
    close_open(&upload->local);
    close_open(&upload->dest);
    close_open(&upload->journal);
    entries_free(&upload->entries);
}

/* The directory is opened anew, since the job may remove it and make it again, as Zarr does. */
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
    /* If the directory above is gone too, it was not the job that removed its own. */
    if (upload->local < 0 && upload->spool->config.is_shared &&
        access(upload->spool->files, F_OK) < 0)
        return upload_fail(upload, UPLOAD_NO_DESTINATION, local, "");
    return error ? upload_fail(upload, error, local, failed_path) : 0;
}

void upload_publish_backlog(const struct upload *upload)
{
    if (!upload->stats)
        return;
    upload->stats->backlog_files = upload->status->left_files;
    upload->stats->backlog_bytes = upload->status->left_bytes;
}

bool upload_is_stopped(const struct upload *upload)
{
    usec_t stop_at = upload->status->stop_at;
    return stop_at && time_now() >= stop_at;
}

int upload_sleep(const struct upload *upload, usec_t time)
{
    while (!upload_is_stopped(upload)) {
        usec_t left = time_until(time);
        if (!left)
            return 0;
        usleep((useconds_t)min_u64(left, STOP_POLL));
    }
    return UPLOAD_STOPPED;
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

/* One call of the `work` of for_entries. */
struct call {
    struct spool_entry *entry;
    unsigned round; /* the highest goes first */
    int error;
};

struct round {
    struct upload *upload;
    entry_work *work;
    struct call *calls;
};

static int by_round(const void *left, const void *right)
{
    unsigned a = ((const struct call *)left)->round;
    unsigned b = ((const struct call *)right)->round;
    return (a < b) - (a > b);
}

static void make_call(void *context, size_t index)
{
    const struct round *round = context;
    struct call *call = &round->calls[index];
    HOLD_PERMIT(round->upload, 0);
    call->error =
        upload_is_stopped(round->upload) ? UPLOAD_STOPPED : round->work(round->upload, call->entry);
}

bool any_entry(const struct upload *upload, entry_test *wanted)
{
    for (size_t i = 0; i < upload->entries.count; i++)
        if (wanted(upload, upload->entries.list[i]))
            return true;
    return false;
}

int for_entries(struct upload *upload, entry_test *wanted, entry_work *work)
{
    const struct entries *entries = &upload->entries;
    const char *destination = upload->spool->config.destination;
    AUTO_FREE struct call *calls = calloc(entries->count, sizeof *calls);
    size_t count = 0;
    if (!calls)
        return upload_fail(upload, -ENOMEM, destination, "");
    for (size_t i = 0; i < entries->count; i++) {
        struct spool_entry *entry = entries->list[i];
        bool is_dir = entry->children || S_ISDIR(entry->sent.mode);
        if (wanted(upload, entry))
            calls[count++] = (struct call){entry, is_dir ? entry->depth : UINT_MAX, 0};
    }
    qsort(calls, count, sizeof *calls, by_round);
    int error = count ? destination_open(upload) : 0;
    for (size_t first = 0, end = 0; !error && first < count; first = end) {
        while (end < count && calls[end].round == calls[first].round)
            end++;
        pool_run(end - first, UPLOAD_THREADS, make_call,
                 &(struct round){upload, work, calls + first});
        for (size_t i = first; i < end && !error; i++)
            if (calls[i].error)
                error = upload_fail(upload, calls[i].error, destination, calls[i].entry->path);
    }
    return error;
}

uint32_t limiter_piece(const struct upload *upload)
{
    uint64_t rate = upload->spool->config.rate;
    return rate ? (uint32_t)min_u64(MAX_REQUEST, max_u64(rate / PIECES_A_SECOND, 4 * KIB))
                : MAX_REQUEST;
}

usec_t limiter_reserve(struct upload *upload, uint64_t bytes)
{
    struct limiter *limiter = &upload->limiter;
    uint64_t rate = upload->spool->config.rate;
    if (!rate)
        return 0;
    LOCK_SCOPE(&limiter->lock);
    limiter->paid_until = max_u64(limiter->paid_until, time_now()) + bytes * SECOND / rate;
    return limiter->paid_until;
}

static _Thread_local bool is_holding;
static _Thread_local uint64_t held; /* the part of `in_flight` that is left from its last permit */

struct permit permit_acquire(struct limiter *limiter, uint64_t bytes)
{
    uint64_t weight = max_u64(bytes, MIN_WEIGHT);
    LOCK_SCOPE(&limiter->lock);
    limiter->in_flight -= held;
    held = 0;
    while (!throttle_admits(&limiter->throttle, limiter->in_flight))
        pthread_cond_wait(&limiter->room, &limiter->lock);
    limiter->in_flight += weight;
    if (limiter->in_flight < limiter->throttle.limit)
        pthread_cond_signal(&limiter->room);
    return (struct permit){limiter, weight, time_now()};
}

void permit_release(const struct permit *permit)
{
    struct limiter *limiter = permit->limiter;
    LOCK_SCOPE(&limiter->lock);
    held = is_holding ? permit->weight : 0;
    limiter->in_flight -= permit->weight - held;
    throttle_done(&limiter->throttle, permit->weight, permit->began, time_now());
    if (limiter->in_flight < limiter->throttle.limit)
        pthread_cond_signal(&limiter->room);
}

void limiter_hold(void)
{
    is_holding = true;
}

void limiter_unhold(struct limiter *limiter)
{
    LOCK_SCOPE(&limiter->lock);
    limiter->in_flight -= held;
    held = 0;
    is_holding = false;
    pthread_cond_signal(&limiter->room);
}
