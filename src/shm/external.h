/* A run's external input: anything by which its job could have learnt that a file has changed
 * elsewhere. It ends the checks that were made before it.
 *
 * Network file systems promise close-to-open consistency: once one node has closed a file, the next
 * open on any node sees the changes. A job can rely on that only if something tells it of the
 * close. A job that has had no external input since a file was checked cannot know whether a change
 * came before its open or after, so that check still holds. This module keeps three things for all
 * processes of a run together, in `struct external` (run.h):
 *
 *   - The time of the run's latest external input.
 *   - Deferred checks. These name remote files and directories in which the job may have seen a
 *     change. Only the server can say whether it did, so each counts as input until the server is
 *     asked. That is put off until the job needs a check from before it looked.
 *   - Opaque processes, which may get input that the library cannot see. While one lives, a check
 *     holds only for the open that made it. */
#pragma once

#include "shm/shm.h"

#include <sys/types.h>

/* How long a check holds in a run that has no input. It is short enough that a job which does
 * nothing but poll a file sees a change within 3 s. */
enum { QUIET_RECHECK = 2500 * MILLISECOND };

/* Notes that the run has had external input just now. */
void run_note_external_input(struct shm *shm, struct run *run);

/* The latest time at which the run may have had external input. Deferred checks count as input, and
 * while an opaque process lives the result is the present. This asks no server. */
usec_t run_last_external_input(struct shm *shm, struct run *run);

struct deferred_check {
    uint32_t name; /* 0 if there is none */
    usec_t time;   /* when the job last looked */
};

/* Adds a deferred check of `name`, which the job has just looked at. If there is no room for
 * another, the look counts as input at once. */
void deferred_check_add(struct shm *shm, struct run *run, uint32_t name);

/* Reads one cell of the run's array of deferred checks. `cell` is below RUN_DEFERRED_CHECKS. */
struct deferred_check deferred_check_at(const struct shm *shm, const struct run *run, size_t cell);

/* Whether a deferred check still has to be made. It need not be if the run has had input since the
 * job looked, or if the file has been checked since and was unchanged. */
bool deferred_check_is_open(struct shm *shm, const struct run *run, struct deferred_check check);

/* Drops a deferred check that has been made, unless the job has looked again meanwhile. */
void deferred_check_clear(struct run *run, size_t cell, struct deferred_check check);

/* Why a process is opaque. It can be so for several reasons at once. */
enum opacity {
    OPAQUE_WITHOUT_LIBRARY, /* it has called exec, and the library has not started in it */
    OPAQUE_SPAWNED,         /* the same, noted by its parent, which may do so too late */
    OPAQUE_FOR_LIFE,        /* it has the library, but can get input past the wrappers */
    OPAQUE_SHARING,         /* it shares memory that a process outside the run can map */
    OPAQUE_MPI,             /* it shares memory through MPI; see client/sharing.h */
    OPAQUE_IN_CALL,         /* for the length of one call; `pid` is the thread's id */
    OPAQUE_UNSEEN,          /* under --write-back: it may not see what is pending */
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

/* The same, counting only some reasons. `reasons` has a bit for each. */
bool run_is_opaque_for(struct shm *shm, struct run *run, unsigned reasons);

/* Whether an opaque process has ended since the last call without a wrapper seeing it reaped. It is
 * always true once the run has had more opaque processes at a time than it can list. */
bool run_has_lost_opaque(struct shm *shm, struct run *run);
