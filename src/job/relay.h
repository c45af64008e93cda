/* Passes this process's signals on to its job, and follows the job when it stops or ends. */
#pragma once

#include "job/witness.h"
#include "sys/clock.h"

struct relay {
    pid_t job;
    int signals; /* a non-blocking signalfd for every signal, all of which are blocked */
    struct witness witness;
    int stop_request; /* the TSTP, TTIN or TTOU that we have yet to obey, or 0 */
    bool stopped, ended;
    usec_t terminated_at; /* when the latest TERM came, by time_now; or 0 */
    int status;           /* the job's wait status, once it has ended */
};

/* Relays until the job has ended, or until `descriptor` (-1 for none) is readable. */
void relay_until(struct relay *relay, int descriptor);

/* Lets signal `number` take its default action on this process, even if blocked or ignored. */
void suffer_signal(int number);
