/* The process that ships an outbox. It is not a thread, so that a share that hangs cannot keep its
 * parent from saying so and exiting. */
#pragma once

#include "fetch/engine.h"
#include "ship/shipper.h"

/* Set the first fields, and leave the rest zero. */
struct courier {
    struct outbox *outbox;
    const char *state;              /* for the signpost; may be NULL */
    const struct engine_plan *plan; /* of the cache that shipped files stay in, or NULL */
    void (*complain)(const struct tracking *); /* called in the courier */

    struct tracking *tracking;
    pid_t pid;
};

/* Returns 0 or a negative errno. Once all has arrived, the courier removes the outbox. */
int courier_start(struct courier *courier, enum resumption resumption);

void courier_job_ended(struct courier *courier);

/* Has it stop by `time` on clock_now, unless it is to stop sooner. */
void courier_stop_by(struct courier *courier, double time);

/* Waits a moment, or until a signal is caught. True once the courier has ended, or has been killed
 * for not stopping; the tracking then says how it went. */
bool courier_has_ended(struct courier *courier);

void courier_free(struct courier *courier);
