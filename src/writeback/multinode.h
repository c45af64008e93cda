/* Jobs that use more than one node. The local directory exists on one node only, so what the others
 * write to its path would never arrive. That is guessed before the job starts, from the environment
 * and the command, and checked while it runs, from the launchers that it starts. */
#pragma once

#include "writeback/upload.h"

/* Returns why the job may write from other nodes, in words such as "its allocation has several
 * nodes", or NULL. A false alarm costs only speed. The text lasts until the next call. */
const char *multinode_reason(char *const *command);

/* Checks the launches that the library has noted since the last call. Returns whether any so far
 * may have started work on another node; the status then names its launcher. */
bool launches_check(struct upload *upload);

/* Deletes the notes once the job has ended and all were harmless. `hither recover` could not judge
 * them, since it lacks the run's environment. */
void launches_forget(const struct spool *spool);
