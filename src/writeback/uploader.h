#pragma once

#include "prefetch/engine.h"
#include "writeback/upload.h"

/* Sees a spool through: ships what is finished while the job runs, and the rest at its end. */

enum uploader_mode {
    UPLOADER_RUN,     /* the job is about to start */
    UPLOADER_RESTART, /* this run's uploader has died */
    UPLOADER_RECOVER, /* a run that is over */
    UPLOADER_FORCE,   /* the same, and nothing is held back */
    UPLOADER_DISCARD, /* nothing more is uploaded, but temporary names go if they can */
};

/* Until the job has ended. `complain` is told of trouble that lasts, once for each kind. */
void upload_during_job(struct upload *upload, void (*warn)(const struct upload_status *));

/* Returns 0 once all has arrived, or the error that is in the status. */
int upload_rest(struct upload *upload, enum uploader_mode mode);

/* Adds up what has arrived and what has not, by the journal and without asking the destination. */
void spool_count(struct spool *spool, struct upload_status *status);

/* The process that ships a spool. It is not a thread, so that a share that hangs cannot keep its
 * parent from saying so and exiting. */

/* Set the first fields, and leave the rest zero. */
struct uploader {
    struct spool *spool;
    const char *state;              /* for the signpost; may be NULL */
    const struct engine_plan *plan; /* of the cache that uploaded files stay in, or NULL */
    void (*warn)(const struct upload_status *); /* called in the uploader */

    struct upload_status *status;
    pid_t pid;
};

/* Returns 0 or a negative errno. Once all has arrived, the uploader removes the spool. */
int uploader_start(struct uploader *uploader, enum uploader_mode mode);

void uploader_job_ended(struct uploader *uploader);

/* Has it stop by `time` on clock_now, unless it is to stop sooner. */
void uploader_stop_by(struct uploader *uploader, double time);

/* Waits a moment, or until a signal is caught. True once the uploader has ended, or has been killed
 * for not stopping; the status then says how it went. */
bool uploader_has_ended(struct uploader *uploader);

void uploader_free(struct uploader *uploader);
