/* The process that ships a spool. It is not a thread, so that a share that hangs cannot keep its
 * parent from saying so and exiting. */
#pragma once

#include "prefetch/engine.h"
#include "writeback/upload_loop.h"

/* Set the first fields, and leave the rest zero. */
struct uploader {
    struct spool *spool;
    const char *state;              /* for the signpost; may be NULL */
    const struct engine_plan *plan; /* of the cache that shipped files stay in, or NULL */
    void (*complain)(const struct tracking *); /* called in the uploader */

    struct tracking *tracking;
    pid_t pid;
};

/* Returns 0 or a negative errno. Once all has arrived, the uploader removes the spool. */
int uploader_start(struct uploader *uploader, enum resumption resumption);

void uploader_job_ended(struct uploader *uploader);

/* Has it stop by `time` on clock_now, unless it is to stop sooner. */
void uploader_stop_by(struct uploader *uploader, double time);

/* Waits a moment, or until a signal is caught. True once the uploader has ended, or has been killed
 * for not stopping; the tracking then says how it went. */
bool uploader_has_ended(struct uploader *uploader);

void uploader_free(struct uploader *uploader);
