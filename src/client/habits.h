/* What a program means by a call, as far as that decides whether --write-back may defer it.
 *
 * An exclusive create, a mkdir or a lock may be how jobs on different nodes agree on who does what,
 * and then only the storage can answer it. Nothing in the call says so. It is therefore deferred
 * only where the program or the name is known to mean nothing of the kind. */
#pragma once

#include "shm/write_back.h"

#include <stdbool.h>
#include <sys/types.h>

/* Whether this program only copies or unpacks files. It then creates exclusively only so as not to
 * write through a link, or over a user's file. */
bool is_copier(void);

/* Whether an open with O_EXCL, or a rename that may not replace, may be meant as a lock. */
bool exclusive_may_be_lock(const char *path, int flags, mode_t mode);

/* Whether the name has a word such as "lock". */
bool is_named_as_lock(const char *path);

/* Whether a new directory may be meant as a lock or a marker. */
bool dir_may_be_signal(const char *path);

/* Whether this process's record locks on a file that it has just made keep out no other node. */
bool locks_are_habit(void);

/* Whether the name is that of a log, which no other program waits for. */
bool is_log_name(const char *path);

/* A job that waits after every file gains nothing, and a temporary name only adds requests. So
 * after many such waits in a row, files are written on the storage for a while. The first function
 * is called after each wait, and the second for each new file, of which it says whether that is so.
 */
void habit_note_wait(enum drain_cause cause, usec_t began);
bool habit_is_to_wait(void);
