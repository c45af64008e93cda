/* Sees a spool through: ships what is finished while the job runs, and the rest at its end. */
#pragma once

#include "writeback/upload.h"

enum resumption {
    RESUME_NOT,        /* the job is about to start */
    RESUME_OWN,        /* this run's uploader has died */
    RESUME_MINDFUL,    /* a run that is over */
    RESUME_FORCEFUL,   /* the same, and nothing is held back */
    RESUME_TO_DISCARD, /* nothing more is shipped, but temporary names go if they can */
};

/* Until the job has ended. `complain` is told of trouble that lasts, once for each kind. */
void upload_loop_accompany(struct upload *upload, void (*complain)(const struct tracking *));

/* Returns 0 once all has arrived, or the error that is in the tracking. */
int upload_loop_finish(struct upload *upload, enum resumption resumption);

/* Adds up what has arrived and what has not, by the journal and without asking the destination. */
void upload_loop_count(struct spool *spool, struct tracking *tracking);
