/* A plain, read-only directory with the staged files of one root. */
#pragma once

#include "stage/stager.h"

#include <time.h>

/* `errands` are those of the gathering's files, in order. `out` gets the path of the tree, which
 * has the root's name and lasts until `until`. Returns 0, or a negative errno with the file
 * concerned in `out`. */
int tree_make(const struct cache *cache, const struct gathering *gathering,
              const struct errand *errands, time_t until, char out[static PATH_MAX]);
