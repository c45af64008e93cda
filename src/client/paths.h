/* Turning the paths that programs pass into names, without asking any server. */
#pragma once

#include "shm/shm.h"

struct path {
    char text[SHORT_PATH_MAX];
    size_t base; /* the length of the directory that it was relative to; 0 if it was absolute */
};

/* Makes `path` absolute, and drops "." and doubled slashes. False if it cannot name a regular file,
 * or is too long. */
bool path_absolute(int dirfd, const char *path, struct path *out);

/* The same for a path that may name a directory. */
bool path_of_any(int dirfd, const char *path, struct path *out);

/* Whether the directory that `path` was relative to is still the one of that name. Another node may
 * have moved it, and put another in its place. */
bool path_base_holds(int dirfd, struct path *path);

/* The kernel's name for an open file. */
bool path_of_fd(int fd, char out[static SHORT_PATH_MAX]);

/* The same for what `path` names, which is not followed if it is a link. */
bool path_resolve(int dirfd, const char *path, char out[static SHORT_PATH_MAX]);

/* Whether `path` may reach a file through a descriptor, as /proc/self/fd/3 and /dev/fd/3 do. */
bool path_names_descriptor(const char *path);

/* Where `suffix` starts in `path`, or NULL if that does not end with it. */
const char *path_suffix(const char *path, const char *suffix);
