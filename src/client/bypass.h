/* Code in this process that reaches the kernel without passing the wrappers: a library that was
 * loaded with RTLD_DEEPBIND or preloaded ahead of this one, an io_uring, or a network adapter that
 * is driven through memory. It may write files and receive input unseen, and would take a
 * descriptor on a copy for the original. */
#pragma once

#include <stdbool.h>

/* From now on the process is opaque, and gets no descriptor or map on a copy. Reads that do pass
 * the wrappers are still served from the cache. */
void bypass_begin(void);

/* Before the library `file` is loaded with these flags of dlopen, perhaps into a new namespace. */
void bypass_note_load(const char *file, int flags, bool in_new_namespace);

/* The job has opened `path`, which may be a device or another process's memory. */
void bypass_note_open(const char *path, int flags);
