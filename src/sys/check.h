/* Asking the storage for a file's attributes, with as few requests as its file system allows. */
#pragma once

#include "sys/attrs.h"
#include "sys/traits.h"

/* As attrs_fresh, on a file system with these traits. Only what tells one version from another is
 * sure to be filled in. */
int attrs_check(fs_traits traits, const char *path, bool follow, bool may_open, struct attrs *out);

/* The same for an open file. */
int attrs_check_fd(fs_traits traits, int fd, struct attrs *out);

/* Makes the client forget that `path`, or a directory above it, was missing. Nothing is changed. */
void negative_dentry_drop(const char *path);

/* How often this thread has gone to sleep. A call that leaves this as it was has asked no server.
 */
long times_asleep(void);

/* On FUSE, makes the lookup of `path` if that is due anyway. Returns whether it was, and has so
 * brought fresh attributes. It does not follow a link. */
bool check_by_lookup(const char *path, struct attrs *out);

/* Has the kernel follow `path` from its caches alone. Returns 0, -EAGAIN if that would take a
 * request, or another negative errno. */
int follow_cached(int dirfd, const char *path);

/* On FUSE an open or POSIX_FADV_DONTNEED may drop a file's pages, even one that some process of
 * this node is writing at that moment. To read it before the write has arrived would put its old
 * bytes back for good. This waits for such a write. `fd` is at the start of the file, and stays so.
 */
void await_fuse_writes(int fd);
