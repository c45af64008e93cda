/* Having the helper close its originals before a process that lacks the library can remove them.
 * On NFS a removed file that is still open keeps its directory from being removed. A process with
 * the library waits for the one file instead; see changes.c. */
#pragma once

#include "shm/shm.h"

#include <stdbool.h>

/* Looks in the PATH. Returns `program`, or its path in `path`, or NULL. */
const char *program_search(const char *program, char path[static SHORT_PATH_MAX]);

/* Before `program` is started. With `searches`, a name with no slash is looked for in the PATH.
 * NULL stands for any that lacks the library. */
void release_before_start(const char *program, bool searches, char *const *environment);

/* When this process ends, and its parent goes on. */
void release_before_exit(void);
