/* realpath for callers that must not wait for a network. */
#pragma once

#include "node/mounts.h"

#include <limits.h>

/* Resolves the links, "." and ".." in the absolute `path`. Returns -EREMOTE rather than step onto a
 * remote mount or an automount point, either of which may hang; else 0 or a negative errno. What
 * could not be resolved is left as it was. The root mount is crossed whatever it is, since nothing
 * runs without it. */
int resolve_locally(const struct mounts *mounts, const char *path, char resolved[static PATH_MAX]);
