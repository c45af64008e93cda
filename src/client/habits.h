/* What a program means by a call, as far as that decides whether --write-back may defer it.
 *
 * An exclusive create, a mkdir or a lock may be how jobs on different nodes agree on who does what,
 * and then only the storage can answer it. Nothing in the call says so. It is therefore deferred
 * only where the program or the name is known to mean nothing of the kind. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether this program only copies or unpacks files. It then creates exclusively only so as not to
 * write through a link, or over a user's file. */
bool is_copier(void);

/* Whether an open with O_EXCL, or a rename that may not replace, may be meant as a lock. */
bool exclusive_may_be_lock(const char *path, int flags, mode_t mode);

/* Whether a new directory may be meant as a lock or a marker. */
bool dir_may_be_signal(const char *path);

/* Whether this process's record locks on a file that it has just made keep out no other node. */
bool locks_are_habit(void);

/* Whether the name is that of a log, which no other program waits for. */
bool is_log_name(const char *path);

/* A job that syncs or locks every file gains nothing, and a temporary name would only add requests.
 * The first function is called for each sync or lock, and the second for each new file. That says
 * whether the job has kept to this so far. */
void habit_note_sync(void);
bool habit_is_to_sync(void);
