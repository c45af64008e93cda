/* This process's part in tracking its run's external input; shm/external.h has the rule. Calls on
 * files report their input through observations.h, and calls on other descriptors through
 * channels.h. The rest report it here. */
#pragma once

#include "client/session.h"
#include "shm/external.h"

/* Whether a check has been made so lately that, but for external input, it would still count. */
bool has_recent_checks(void);

/* Whether external input would end any check. If not, there is no need to find out whether a call
 * has brought some, so a job that uses no cached file pays nothing for the tracking. */
bool external_input_matters(void);

/* The job has just had input from outside. */
void note_external_input(void);

/* The thread has slept, or waited in vain, for this long. Enough of that counts as input. */
void slept(usec_t length);

/* The job may have learnt what another process has done, inside the run or outside. Every wrapper
 * through which it can learn that ends with this function, or with one that calls it. */
void sync_point(void);

/* The latest time from which the run has, or may have, external input. This asks no server. */
usec_t last_external_input(void);

/* Whether external input has ended a check that began at `checked`. This may ask the server, to
 * make the deferred checks. */
bool has_external_input_since(usec_t checked);

/* From now on this process may receive input that no wrapper sees. */
void become_opaque(void);

/* The same for the time between these two, which may nest. The caller reports any input before it
 * calls the second. */
void opaque_call_begin(void);
void opaque_call_end(void);

/* For the start of a program, and for the child of a fork. */
void external_input_start(void);
