/* LMDB. A reader that uses the lock file learns of each commit through memory that all processes
 * of the node share, and then reads its map without a call. A map of a copy could not follow a
 * writer outside the run. So such a database is served only where the user has ruled that out, with
 * --frozen or --recheck never. */
#pragma once

#include "sys/attrs.h"

/* `path` has been opened for writing. If it is a lock file, its database counts as written. */
void lmdb_note_lock_file(int dirfd, const char *path);

/* Whether `fd`, just opened by `path` with `flags`, is on a database that may be served although
 * LMDB has opened it for writing. LMDB's writes all pass the wrappers. */
bool lmdb_has_opened(int fd, int dirfd, const char *path, int flags);

/* Whether these are the flags and the file of the second descriptor that LMDB opens on such a
 * database. A commit ends with a write through that, but begins with one through the first. */
bool lmdb_has_reopened(int flags, struct inode_id id);
