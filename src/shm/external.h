/* What a run has heard from outside.
 *
 * Network file systems promise close-to-open: what one node has closed, the next open on any node
 * sees. A job can rely on that only if it is told of the close. One that has heard nothing since a
 * file was checked cannot tell whether a change came before its open or after, so that check still
 * holds. This module keeps, for all processes of a run together, what ends checks:
 *
 *   - News: the latest time that the run has heard anything from.
 *   - Doubts: remote files and directories that the job has looked at, and that may have told it
 *     something. Finding out takes a request, so that is put off until an older check is needed.
 *   - Deaf processes, which may hear things that the library cannot see. While one lives, no check
 *     outlasts the open that made it. */
#pragma once

#include "shm/shm.h"

#include <sys/types.h>

/* How long a check counts in a run that hears nothing, so that a job that only polls the file
 * itself sees a change within 3 s. */
enum { QUIET_RECHECK = 2500 * MILLISECOND };

/* The run has heard something just now. */
void run_note_external_input(struct shm *shm, struct run *run);

/* The latest time that the run has, or may have, news from. It asks no server. */
uint64_t run_last_external_input(struct shm *shm, struct run *run);

struct deferred_check {
    uint32_t name; /* 0 if there is none */
    uint64_t time; /* when the job last looked */
};

/* The job has just looked at what `name` leads to. A doubt that finds no room counts as news. */
void deferred_check_raise(struct shm *shm, struct run *run, uint32_t name);

/* `cell` is below RUN_DEFERRED_CHECKS. */
struct deferred_check deferred_check_at(const struct run *run, size_t cell);

/* Whether a doubt may still hide news. One about a file that has been checked since does not. */
bool deferred_check_is_open(struct shm *shm, const struct run *run,
                            struct deferred_check deferred_check);

/* Drops a doubt that has been looked into, unless it has been raised again meanwhile. */
void deferred_check_clear(struct run *run, size_t cell, struct deferred_check deferred_check);

/* Why a process is deaf. It can be so for several reasons at once. */
enum opacity {
    OPAQUE_WITHOUT_LIBRARY,
    OPAQUE_SPAWNED,  /* the same, as its parent says, which may do so late */
    OPAQUE_FOR_LIFE, /* it has the library, and ways around it */
    OPAQUE_SHARING,  /* it shares memory that a process outside the run can map */
    OPAQUE_IN_CALL,  /* for the length of one call; the id is the thread's */
    OPACITY_COUNT,
};

void opaque_add(struct run *run, pid_t pid, enum opacity why);

/* Each returns whether the process was deaf so. Neither counts as news. */
bool opaque_remove(struct run *run, pid_t pid, enum opacity why);
bool opaque_remove_all(struct run *run, pid_t pid);

/* Whether a deaf process of the run is alive. One that has ended is removed, and counts as news. */
bool run_is_opaque(struct shm *shm, struct run *run);

/* Whether one has ended without being seen to be reaped, since this was last asked. */
bool run_has_lost_opaque(struct shm *shm, struct run *run);
