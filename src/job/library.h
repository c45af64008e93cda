/* Finding one of our preloaded libraries, and putting it into LD_PRELOAD for the job. */
#pragma once

#include "shm/libraries.h"

#include <limits.h>

/* Finds something in the directory lib that belongs to this program. Returns 0 or a negative errno,
 * with `path` then naming what failed. */
int library_locate(const char *name, char path[static PATH_MAX]);

/* The same for a library, with a path that LD_PRELOAD can hold. */
int library_find(const char *name, char path[static PATH_MAX]);

/* Adds it to this process's LD_PRELOAD, after what is there. Returns 0 or a negative errno. */
int library_preload(const char *path);

/* Takes an outer run and an outer meter out of this process's environment. */
void library_unload_all(void);

/* For variables that hold a list with colons. The first adds an item at the end, and returns 0 or a
 * negative errno. The second removes those whose last part is `name`, and then an empty variable.
 */
int variable_add_item(const char *variable, const char *item);
void variable_drop_item(const char *variable, const char *name);

/* Makes our auditor that of the programs which this process starts, where that does no harm.
 * Without it, shared libraries are only loaded from the storage. */
void library_add_auditor(void);

/* If this process has the library of an outer run loaded, stops it from serving us. */
void library_leave_outer_run(void);
