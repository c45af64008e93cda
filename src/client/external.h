/* This process's part in what its run hears from outside; shm/external.h has the rule. The calls
 * that can bring news report them through sightings.h and channels.h, or here. */
#pragma once

#include "client/session.h"
#include "shm/external.h"

/* Whether news would end any check. If not, there is no need to find out whether a call has brought
 * some, and a job that uses no cached file pays nothing for all this. */
bool external_input_matters(void);

/* The job has heard something from outside. */
void note_external_input(void);

/* The thread has slept, or waited in vain, for this many microseconds. */
void slept(uint64_t length);

/* The job may have learnt what another process has done, inside the run or outside. Every wrapper
 * that can tell it so ends with this, or with a function that does. */
void sync_point(void);

/* The latest time that the run has, or may have, news from. It asks no server. */
uint64_t last_external_input(void);

/* Whether news has ended a check that began at `checked`. This may ask the server about doubts. */
bool has_external_input_since(uint64_t checked);

/* From now on this process may hear things that no wrapper sees. */
void become_opaque(void);

/* The same between these two, which may nest. The caller says what was heard, before the second. */
void opaque_call_begin(void);
void opaque_call_end(void);

/* For the start of a program, and for the child of a fork. */
void external_input_start(void);
