/* The local directory that the mount shows, and the files that are open in it. */
#pragma once

#include <errno.h>
#include <fuse.h>

/* A descriptor of the directory. */
extern int backing_root;

/* The mount's `path`, as a name relative to backing_root. */
const char *backing_name(const char *path);

/* Opens `path` and attaches it to `file`. Returns 0 or a negative errno. */
int backing_open(const char *path, int flags, mode_t mode, struct fuse_file_info *file);
int backing_close(struct fuse_file_info *file);

int backing_fd(const struct fuse_file_info *file);

/* The path that `file` was opened by. */
const char *backing_path(const struct fuse_file_info *file);

/* A system call's result as libfuse wants it. */
static inline int result(ssize_t value)
{
    return value < 0 ? -errno : (int)value;
}
