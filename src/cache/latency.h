/* How quickly the cache's disk answers. One that looks local may be across a network. */
#pragma once

#include "cache/cache.h"

/* The best of a few reads of one block that bypass the page cache, in microseconds; 0 if that
 * cannot be measured here. */
uint64_t cache_latency(const struct cache *cache);
