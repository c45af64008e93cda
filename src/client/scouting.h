/* When a thread of the job starts a scout, and when it ends one.
 *
 * A job that shuffles has the order of its next reads in its own memory. A scout is a copy of the
 * process that runs on ahead of one waiting thread. Its opens and reads return at once, and become
 * hints for the helper (scout_calls.h). It can do nothing else (scout_confine.h), so one that goes
 * astray costs only the time that it took.
 *
 * A thread starts one after it has waited for the storage several times. It starts the next at once
 * if the last few have paid, and otherwise only after twice as many waits. Nothing here changes
 * `errno`. */
#pragma once

#include "client/session.h"

/* Whether any thread has a reason to call scouting_step. Any thread sets it. */
extern atomic_bool scouting_is_awake;

/* Only a scout ever sets this. */
extern bool this_is_a_scout;

void scouting_step(const char *path);

/* To be called first in the wrapper of an open, with its path, or of a read of an original, with
 * NULL. It may return a second time, in a scout. That is in no run, so all of its wrappers pass
 * their calls on to libc. */
static inline void scouting_chance(const char *path)
{
    if (scouting_is_awake)
        scouting_step(path);
}

/* The thread has waited this long for something that a hint could have fetched ahead. */
void scouting_note_wait(usec_t waited);

/* The process has opened a file with O_DIRECT. */
void scouting_note_direct_io(void);

/* For the start of a program, and for the child of a fork. */
void scouting_start(void);

/* Ends the process's scouts and reaps them. That is due before it exits, and before an exec, after
 * which their end would raise a SIGCHLD. */
void scouting_stop(void);
