/* A run's external input, which ends the checks that were made before it.
 *
 * Network file systems promise close-to-open consistency: once one node has closed a file, the next
 * open on any node sees the changes. A job can rely on that only if something tells it of the
 * close. A job that has had no input from outside since a file was checked cannot know whether a
 * change came before its open or after, so that check still holds. This module keeps three things
 * for all processes of a run together, in `struct external`:
 *
 *   - The time of the run's latest external input.
 *   - Deferred checks: remote files and directories that the job has looked at, and that may have
 *     changed. Finding out takes a request, so that is put off until an older check is needed.
 *   - Opaque processes, which may get input that the library cannot see. While one lives, no check
 *     outlasts the open that made it. */
#pragma once

#include "shm/shm.h"

#include <sys/types.h>

/* How long a check counts in a run that has no input, so that a job that only polls the file itself
 * sees a change within 3 s. */
enum { QUIET_RECHECK = 2500 * MILLISECOND };

/* The run has had external input just now. */
void run_note_external_input(struct shm *shm, struct run *run);

/* The latest time from which the run has, or may have, external input. This asks no server. */
usec_t run_last_external_input(struct shm *shm, struct run *run);

struct deferred_check {
    uint32_t name; /* 0 if there is none */
    usec_t time;   /* when the job last looked */
};

/* The job has just looked at what `name` leads to. If there is no room for another deferred check,
 * that counts as input. */
void deferred_check_add(struct shm *shm, struct run *run, uint32_t name);

/* The deferred check in a cell, which is below RUN_DEFERRED_CHECKS. */
struct deferred_check deferred_check_at(const struct shm *shm, const struct run *run, size_t cell);

/* Whether it may still reveal input. One about a file that has been checked since cannot. */
bool deferred_check_is_open(struct shm *shm, const struct run *run, struct deferred_check check);

/* Drops a deferred check that has been made, unless the job has looked again meanwhile. */
void deferred_check_clear(struct run *run, size_t cell, struct deferred_check check);

/* Why a process is opaque. It can be so for several reasons at once. */
enum opacity {
    OPAQUE_WITHOUT_LIBRARY,
    OPAQUE_SPAWNED,  /* the same, but said by its parent, which may be late in saying so */
    OPAQUE_FOR_LIFE, /* it has the library, and also ways around it */
    OPAQUE_SHARING,  /* it shares memory that a process outside the run can map */
    OPAQUE_IN_CALL,  /* for the length of one call; the id is the thread's */
    OPACITY_COUNT,
};

/* Enters a process as opaque for this reason. */
void opaque_add(struct run *run, pid_t pid, enum opacity why);

/* These remove one reason, or all, and return whether there was any. Neither counts as input. */
bool opaque_remove(struct run *run, pid_t pid, enum opacity why);
bool opaque_remove_all(struct run *run, pid_t pid);

/* Whether an opaque process of the run is alive. One that has ended is removed, and its end counts
 * as input. */
bool run_is_opaque(struct shm *shm, struct run *run);

/* Whether, since this was last asked, one has ended without a wrapper seeing it reaped. */
bool run_has_lost_opaque(struct shm *shm, struct run *run);
