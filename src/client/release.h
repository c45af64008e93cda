/* Having the helper close its originals before a process that lacks the library can remove them.
 * On NFS, a removed file that is still open keeps its directory from being removed. A process with
 * the library waits only for the file that it removes; see changes.c. */
#pragma once

#include "shm/shm.h"

#include <stdbool.h>

/* A program that is about to be started. */
struct launch {
    const char *program; /* NULL if it is not known */
    bool searches;       /* a name with no slash is looked for in the PATH */
    char *const *arguments, *const *environment;
};

/* Looks for `program` as execvp does. Returns `program` if it has a slash, and otherwise its path
 * in `path`, or NULL if there is none. */
const char *program_search(const char *program, char path[static SHORT_PATH_MAX]);

/* Whether the program may run without the library, or outside the run. */
bool launch_may_lack_library(const struct launch *launch);

/* Before a program is started. One that is not known counts as lacking the library. */
void release_before_start(const struct launch *launch);

/* Before this process ends, since its parent may lack the library. */
void release_before_exit(void);
