/* The descriptors through which this process may write remote files.
 *
 * Each holds a mark on its file (shm/marks.h) until it is closed or the process ends. So a file
 * that the job has finished writing is an input like any other. A duplicate, a child and a new
 * program each set their own mark before they can write. Where a descriptor goes out of sight, its
 * file stays marked for the rest of the run. Nothing here changes `errno`. */
#pragma once

#include "client/session.h"

/* The file may be written through `fd` from now on, in ways that no wrapper sees. */
void writer_add(int fd, const struct attrs *attrs);

/* The file has been opened for writing, but may only be read. It stays cached until a wrapper sees
 * a write, and meanwhile its records are FILE_WATCHED in case of one that no wrapper sees. */
void writer_add_unproven(int fd, const struct attrs *attrs);

/* `twin` has become a duplicate of `fd`, unless it is negative. Returns `twin`. */
int writer_duplicated(int fd, int twin);

/* Takes `fd` off the list, since it is about to be closed or has been. Its mark stays until the
 * process ends, unless the result is given to writer_closed once all has been written. */
uint32_t writer_remove(int fd);
void writer_closed(uint32_t writer);

/* The file may be written with no descriptor, as through a map, for as long as this process or a
 * child of its forks runs the same program. */
void writer_add_for_life(const struct attrs *attrs);

/* Whether `fd` is on the list. */
bool is_writer(int fd);

/* `fd` goes to a process that may not set its own mark. */
void writer_escapes(int fd);

/* The same for all descriptors, or for those that a new program would inherit and not look at. */
void writers_escape(void);
void writers_before_child(void);

/* In the child of a fork. */
void writers_forked(void);
