/* Making the paths that programs pass absolute, without asking any server. The functions that
 * return an int return 0 or a negative errno. */
#pragma once

#include "shm/shm.h"

struct path {
    char text[SHORT_PATH_MAX];
    size_t base; /* the length of the directory that it was relative to; 0 if it was absolute */
};

/* Makes `path` absolute, and drops "." and doubled slashes. It keeps "..", whose meaning depends on
 * symbolic links. */
int path_expand(int dirfd, const char *path, struct path *out);

/* The same, but it fails with -EISDIR if `path` ends in "/" or ".", and so cannot name a file. */
int path_expand_file(int dirfd, const char *path, struct path *out);

/* Whether the directory that `path` was relative to is still the one of that name. Another node may
 * have moved it, and put another in its place. */
bool path_base_holds(int dirfd, struct path *path);

/* Gives the kernel's path for an open file. */
int path_from_fd(int fd, char out[static SHORT_PATH_MAX]);

/* The same for what `path` names, so the result is free of symbolic links. `flags` may hold
 * AT_SYMLINK_NOFOLLOW. */
int path_resolve(int dirfd, const char *path, int flags, char out[static SHORT_PATH_MAX]);

/* Whether `path` may reach a file through a descriptor, as /proc/self/fd/3 and /dev/fd/3 do. */
bool path_names_descriptor(const char *path);
