/* Names that do not exist. One check of a directory vouches for all that its saved listing lacks,
 * so a search through a long path of directories needs no request. Nothing here changes `errno`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether a lookup of `path` is known to fail with ENOENT. This asks the server only to renew the
 * directory's check, and only if the real lookup would have asked it too. It reports the call. */
bool name_is_missing(int dirfd, const char *path);

/* The same. `*surplus` is set to the length of what follows the first part that is missing, without
 * any "." and doubled slashes. */
bool part_is_missing(int dirfd, const char *path, size_t *surplus);

/* A real lookup of `path` has failed with ENOENT. The helper may then list the directory. */
void note_missing_name(int dirfd, const char *path);
