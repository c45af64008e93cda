/* Trees: a plain, read-only directory in the cache with the staged files of one root, as hard links
 * to their copies. */
#pragma once

#include "stage/staging.h"

/* `out` gets the path of the tree, which has the root's name and lasts until `until`. Returns 0, or
 * a negative errno with the file concerned in `out`: -ESTALE if it has no copy of the version that
 * was found, and -ENODATA if the root itself is left out. */
int tree_make(const struct staging *staging, time_t until, char out[static PATH_MAX]);
