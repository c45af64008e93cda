#pragma once

#include "fetch/throttle.h"
#include "prefetch/engine.h"
#include "writeback/entries.h"
#include "writeback/spool.h"
#include "writeback/status.h"
#include <pthread.h>

/* How hard uploads press the server: within a rate, and less as its answers slow down. */

struct limiter {
    pthread_mutex_t lock;
    pthread_cond_t room;
    struct throttle throttle;
    uint64_t in_flight;
    uint64_t rate;  /* bytes a second, or 0 */
    double paid_to; /* by clock_now */
};

/* One request's turn. */
struct turn {
    uint64_t weight, began;
};

void limiter_init(struct limiter *limiter, uint64_t rate);

/* The most bytes that one request should carry. */
uint32_t limiter_piece(const struct limiter *limiter);

/* Books `bytes` against the rate, and returns when they may be sent, by clock_now. */
double limiter_reserve(struct limiter *limiter, uint64_t bytes);

/* Waits until the server has room for a request. */
struct turn limiter_enter(struct limiter *limiter, uint64_t bytes);
void limiter_leave(struct limiter *limiter, struct turn turn);

/* Between these two, the calling thread's requests follow one another without queueing anew. */
void limiter_hold(void);
void limiter_unhold(struct limiter *limiter);

/* One spool on its way: what the parts of the shipper share. */

enum { UPLOAD_THREADS = 64 };

struct upload {
    struct spool *spool;
    struct upload_status *status;
    struct entries entries;
    struct limiter limiter;
    int journal;
    int local,
        dest; /* the two directories, or -1; for an archive, `to` is the directory that holds it */
    bool in_memory;    /* the local one is */
    bool adopts;       /* uploaded files are to go into the cache */
    bool replaces_all; /* with no look at the destination, as --output-replace does */
    bool is_forced;    /* conflicts are named, and nothing is held back */
    uint32_t
        checked_scans; /* names that appeared later have not been compared with the destination */
    off_t checked_launches; /* how far into their file */
    _Atomic bool lacks_dir_rename;
    _Atomic uint32_t temp_count;
    _Atomic bool has_leftover_temps; /* temporary names may be left at the destination */
};

/* Returns 0 or a negative errno. upload_end is due in any case. */
int upload_begin(struct upload *upload, struct spool *spool, struct upload_status *status);
void upload_end(struct upload *upload);

/* Looks at the local directory anew. These two return 0, or an error that they have reported. */
int upload_scan(struct upload *upload);

/* Opens the destination, unless it is open. */
int destination_open(struct upload *upload);

/* Closes it, so that no idle uploader keeps a share busy, nor a stale handle. */
void destination_close(struct upload *upload);

bool upload_is_stopped(const struct upload *upload);

/* Sleeps until `time` on clock_now. False if the upload is stopped first. */
bool upload_sleep(const struct upload *upload, double time);

/* Reports `error` for `path` below `dir`, unless an earlier one stands. Returns it. Not for the
 * threads of a batch. */
int upload_fail(struct upload *upload, int error, const char *dir, const char *path);

/* The temporary name with this number in the directory of `path`, followed by `rest`. */
int temp_path(const struct upload *upload, const char *path, uint32_t number, const char *rest,
              char out[static PATH_MAX]);

/* Removes a temp, be it a file or a tree, or else notes that there is litter. */
bool temp_discard(struct upload *upload, const char *path);

/* Whether an error is about one name, and so neither passes nor says anything of other names. */
bool error_concerns_name(int error);

/* Some shares keep no modes or times, which is no reason to withhold the bytes. */
bool error_is_unsupported(int error);

/* Work on many entries at once, where a directory must wait for what it holds. */

/* Calls `work`, in many threads and at the upload's pace, for each entry that is `wanted`: for
 * all that are not directories, and then for directories, the deepest first. `work` returns 0 or a
 * negative errno. So does this, with the first failure reported. */
int for_entries(struct upload *upload,
                bool (*wanted)(const struct upload *, const struct spool_entry *),
                int (*work)(struct upload *, struct spool_entry *));

/* Turns the local files of a upload that has arrived into the cache's copies of them. */

/* The spool must be retired. Gives up on what is left after `seconds`. */
void adopt_uploaded(struct upload *upload, const struct engine_plan *plan, double seconds);

/* A job's whole output as one archive. */

/* Packs the local directory to a temporary name beside the destination, and renames that. Returns
 * 0, or an error that it has reported. */
int upload_as_zip(struct upload *upload);
