/* Where readlink and realpath are decided.
 *
 * A symbolic link has a name of its own, beside the one that follows it (sys/path.h). Its record
 * answers lstat, and its copy holds its target. Nothing here changes `errno`. */
#pragma once

#include "client/lookup.h"

/* Answers a readlink of the lookup's path. Returns the length of the target, a negative errno for
 * the program to get, or -ENODATA if the real call must be made. */
long link_read(struct lookup *lookup, char *target, size_t size);

/* To be called after the real call. `status` is its result, or a negative errno. */
void link_was_read(const struct lookup *lookup, long status);

/* The calls that a path is resolved with, which set `errno` as libc's do. */
struct resolver {
    ssize_t (*readlink)(const char *path, char *target, size_t size);
    int (*access)(const char *path, int mode);
};

/* Resolves a path as realpath does. It is false wherever that might fail, and may change `errno`.
 */
bool links_resolve(struct resolver calls, const char *path, char out[static SHORT_PATH_MAX]);
