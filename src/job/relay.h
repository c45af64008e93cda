/* Passes this process's signals on to its job, and follows the job when it stops or ends.
 *
 * A signal that the job got as well must not be passed on. But nothing in a signal says whether it
 * came from kill, from killpg or from a scheduler that goes through every process. So a small child
 * in the same process group, the monitor, reports each signal that it gets. What reached both the
 * monitor and us is taken to have reached the job. */
#pragma once

#include "sys/clock.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

struct monitor {
    pid_t pid;               /* 0 if it never started */
    int socket;              /* readable when there are reports; -1 once the monitor is gone */
    uint32_t reported[NSIG]; /* signals that it got, and that we have not matched yet */
};

/* Only the thread that started the job uses it. */
struct relay {
    pid_t job;
    int signals; /* a non-blocking signalfd for every signal, all of which are blocked */
    struct monitor monitor;
    int stop_request; /* the TSTP, TTIN or TTOU that we have yet to obey, or 0 */
    bool stopped, ended;
    usec_t terminated_at; /* when the latest TERM came, by time_now; or 0 */
    int status;           /* the job's wait status, once it has ended */
};

/* Starts the monitor. All signals must be blocked. If that fails, every signal is passed on. */
void monitor_start(struct monitor *monitor);

/* Kills it and waits for it. */
void monitor_stop(struct monitor *monitor);

/* Relays until the job has ended, or until `descriptor` (-1 for none) is readable. */
void relay_until(struct relay *relay, int descriptor);

/* Lets signal `number` take its default action on this process, even if blocked or ignored. */
void raise_with_default_action(int number);
