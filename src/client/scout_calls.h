/* What a scout's system calls do. None of them reaches a file, or anything else outside it.
 *
 *   - An open or a read becomes a hint. It gives the file's real head if the helper has that, else
 *     what the model for its extension has (shm/scouts.h), and zeros for the rest.
 *   - A call that would change something succeeds, and changes nothing.
 *   - A wait for another thread, which does not exist here, returns as if that had done its part.
 *   - A call whose answer cannot be made up, such as a read of a pipe, ends the scout. */
#pragma once

#include "client/scout_confine.h"

/* Notes the job's open files and their offsets. This runs in the job, just before the clone, and in
 * one thread at a time. */
void scout_calls_prepare(const struct scout_plan *plan);

/* Returns what the kernel would. */
long scout_call(long number, const long arguments[static 6]);

/* Whether a living helper still reads this scout's channel. */
bool scout_is_wanted(void);

/* Posts the last hint, and ends the process. */
_Noreturn void scout_end(void);
