/* The state of one spool's upload, which all parts of the uploader share, and the limiter that
 * their requests pass.
 *
 * A function that "records" its error has called upload_fail, so its caller only passes it on. */
#pragma once

#include "fetch/throttle.h"
#include "util/cleanup.h"
#include "writeback/entries.h"

struct engine_plan;
struct stats;

enum { UPLOAD_THREADS = 64 };

/* Keeps uploads within --bwlimit, and sends less at once when the server's answers slow down. */
struct limiter {
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t room;
    struct throttle throttle;
    uint64_t in_flight;
    usec_t paid_until; /* when all bytes reserved so far are within the rate */
};

/* The uploader's main thread writes the plain fields, and never while pool_run is under way. Any
 * thread may write the atomic ones, in sequentially consistent order. */
struct upload {
    struct spool *spool;
    struct upload_status *status;
    struct stats *stats; /* the run's, or NULL */
    struct entries entries;
    struct limiter limiter;
    int journal;
    int local;      /* the local directory, or negative if the job has removed it */
    int dest;       /* the destination or the directory of its archive, or negative while closed */
    bool in_memory; /* the spool is in RAM */
    bool adopts;    /* uploaded files are to become the cache's copies */
    bool replaces_all;      /* the destination is not checked, as with --output-replace */
    bool is_forced;         /* conflicts are listed, but hold nothing back */
    uint32_t checked_scans; /* names that appeared in later scans have not been checked */
    off_t checked_launches; /* an offset in the file of launches */
    _Atomic bool lacks_dir_rename;
    _Atomic uint32_t temp_count;
    _Atomic bool has_leftover_temps; /* temporary names may be left at the destination */
};

/* Loads the journal. Call upload_end even if it fails. */
int upload_begin(struct upload *upload, struct spool *spool, struct upload_status *status);
void upload_end(struct upload *upload);

/* Scans the local directory. It records its error. */
int upload_scan(struct upload *upload);

/* Copies the status's figures of what has not arrived to the run's statistics. */
void upload_publish_backlog(const struct upload *upload);

/* Whether the time has come at which the parent wants the upload to stop. */
bool upload_is_stopped(const struct upload *upload);

/* Sleeps until `time` on time_now. Returns 0, or UPLOAD_STOPPED as soon as that is so. */
int upload_sleep(const struct upload *upload, usec_t time);

/* Records `error` for `path` in `dir`, unless an earlier error stands, and returns it. Only the
 * main thread may call it. */
int upload_fail(struct upload *upload, int error, const char *dir, const char *path);

typedef bool entry_test(const struct upload *upload, const struct spool_entry *entry);
typedef int entry_work(struct upload *upload, struct spool_entry *entry);

/* Whether some entry is `wanted`. */
bool any_entry(const struct upload *upload, entry_test *wanted);

/* Calls `work` for each entry that is `wanted`, in many threads and each with a permit: first for
 * files and links, and then for directories, the deepest first. It opens the destination if there
 * is work, and records the first error. */
int for_entries(struct upload *upload, entry_test *wanted, entry_work *work);

/* The most bytes that one request should carry. */
uint32_t limiter_piece(const struct upload *upload);

/* Counts `bytes` against the rate, and returns when they may be sent, by time_now. */
usec_t limiter_reserve(struct upload *upload, uint64_t bytes);

/* The right to have one request in flight. */
struct permit {
    struct limiter *limiter;
    uint64_t weight;
    usec_t began;
};

struct permit permit_acquire(struct limiter *limiter, uint64_t bytes);
void permit_release(const struct permit *permit);

/* Waits until the server has room for a request of `bytes`, and holds that until the scope ends. */
#define HOLD_PERMIT(upload, bytes)                                                                 \
    AUTO(permit_release)                                                                           \
    __attribute__((unused)) const struct permit permit_ = permit_acquire(&(upload)->limiter, bytes)

/* Between these two, the calling thread keeps its room from one permit to the next, and so does not
 * go to the end of the queue. */
void limiter_hold(void);
void limiter_unhold(struct limiter *limiter);

/* zip.c: packs the local directory under a temporary name beside the destination, and renames that.
 * It records its error. */
int upload_as_zip(struct upload *upload);

/* adopt.c: makes the local files of a retired spool the cache's copies of what has arrived. It
 * gives up on the rest after `timeout`. */
void adopt_uploaded(struct upload *upload, const struct engine_plan *plan, usec_t timeout);
