/* Finding the code that a job has loaded from shared storage, which no wrapper sees being opened.
 */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"

enum { CODE_AT_ONCE = 512 };

/* Reads the maps of a few of the run's processes, from `*cursor` on, which starts as 0. Returns how
 * many names it put in `names`. It may wait for a process that waits for the storage. */
size_t code_find(const struct cache *cache, const struct scope_rules *rules, uint32_t *cursor,
                 uint32_t names[static CODE_AT_ONCE]);
