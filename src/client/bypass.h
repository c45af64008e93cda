/* Code in this process that reaches the kernel without passing the wrappers: a library loaded with
 * RTLD_DEEPBIND, one that was preloaded ahead of this one, an io_uring, a network adapter that is
 * driven through memory. It may write files and hear things unseen, and would take a descriptor on
 * a copy for the original. */
#pragma once

/* From now on the process is deaf, and gets no descriptor or map on a copy. Reads that do pass the
 * wrappers are still served from the cache. */
void bypass_begin(void);

/* Looks for such code among what the program was started with. */
void bypass_find(void);

/* The job has opened `path`, which may be a device or another process's memory. */
void bypass_note_open(const char *path, int flags);
