/* The process that uploads a spool: what is finished while the job runs, and the rest at its end.
 * Unlike a thread, it can hang in the share while its parent says so and exits. */
#pragma once

#include "fetch/engine.h"
#include "writeback/spool.h"
#include "writeback/status.h"

/* From UPLOADER_RECOVER on, the run is over. */
enum uploader_mode {
    UPLOADER_RUN,     /* the job is about to start */
    UPLOADER_RESTART, /* this run's first uploader has died */
    UPLOADER_RECOVER,
    UPLOADER_FORCE,   /* nothing is held back */
    UPLOADER_DISCARD, /* nothing more is uploaded, but temporary names are removed if they can be */
};

/* The parent's handle. The caller sets the first fields, and zeroes the rest. */
struct uploader {
    struct spool *spool;
    const char *state;              /* the directory of the registry, or NULL */
    const struct engine_plan *plan; /* of the cache that adopts uploaded files, or NULL */
    struct stats *stats;            /* the run's, which get the backlog; or NULL */

    /* Is called in the uploader while the job runs, once for each error that lasts. */
    void (*warn)(const struct upload_status *status);

    /* For a spool of --write-back whose job is about to start. */
    struct write_back *write_back;
    const struct cache *cache;
    bool is_silent;     /* it must not hold the standard error open */
    int socket;         /* see listener.h */
    uint64_t max_bytes; /* that may wait on this node */

    struct upload_status *status;
    pid_t pid;
};

/* Forks the uploader. Once all has arrived, that removes the spool and exits. */
int uploader_start(struct uploader *uploader, enum uploader_mode mode);

/* Tells it that nothing more will be written, so that it uploads the rest. */
void uploader_job_ended(struct uploader *uploader);

/* Has it stop by `time` on time_now, unless it is to stop sooner. */
void uploader_stop_by(struct uploader *uploader, usec_t time);

/* Has it stop in time for the KILL that a scheduler sends after a TERM that came at
 * `terminated_at`. It does nothing if that is 0, or so long ago that no KILL has followed. */
void uploader_heed_term(struct uploader *uploader, usec_t terminated_at);

/* Waits a moment, or until a signal is caught. Returns whether the uploader has ended, or has been
 * killed for not stopping; the status then says how it went. */
bool uploader_has_ended(struct uploader *uploader);

/* Unmaps the status. */
void uploader_free(struct uploader *uploader);

/* Counts what has arrived and what has not, in this process and without asking the destination. */
void spool_count(struct spool *spool, struct upload_status *status);

/* In the uploader, once all has arrived: says so, and retires the spool. Returns 0 if that may now
 * be removed. */
int uploader_retire_spool(const struct uploader *uploader);
