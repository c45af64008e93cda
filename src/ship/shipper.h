/* Sees an outbox through: ships what is finished while the job runs, and the rest at its end. */
#pragma once

#include "ship/shipment.h"

enum resumption {
    RESUME_NOT,        /* the job is about to start */
    RESUME_OWN,        /* this run's courier has died */
    RESUME_MINDFUL,    /* a run that is over */
    RESUME_FORCEFUL,   /* the same, and nothing is held back */
    RESUME_TO_DISCARD, /* nothing more is shipped, but temporary names go if they can */
};

/* Until the job has ended. `complain` is told of trouble that lasts, once for each kind. */
void shipper_accompany(struct shipment *shipment, void (*complain)(const struct tracking *));

/* Returns 0 once all has arrived, or the error that is in the tracking. */
int shipper_finish(struct shipment *shipment, enum resumption resumption);

/* Adds up what has arrived and what has not, by the journal and without asking the destination. */
void shipper_count(struct outbox *outbox, struct tracking *tracking);
