/* Finding one of our preloaded libraries, and putting it into LD_PRELOAD for the job. */
#pragma once

#include <limits.h>

#define RUN_LIBRARY "libhither.so"
#define METER_LIBRARY "libhither-meter.so"

/* Finds a library relative to this program, and gives a path to it that LD_PRELOAD can hold.
 * Returns 0 or a negative errno, with `path` then naming what failed. */
int library_find(const char *name, char path[static PATH_MAX]);

/* Adds it to this process's LD_PRELOAD, after what is there. Returns 0 or a negative errno. */
int library_preload(const char *path);

/* Makes our auditor that of the programs which this process starts, where that does no harm.
 * Without it, shared libraries are only loaded from the storage. */
void library_add_auditor(void);

/* If this process has the library of an outer run loaded, stops it from serving us. */
void library_leave_outer_run(void);
