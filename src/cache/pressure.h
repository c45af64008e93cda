/* Giving way to a job that fills the cache's disk, before its writes fail. */
#pragma once

#include "cache/quota.h"

/* Starts a thread that watches the free space and evicts, until the run ends. It needs a thread of
 * its own, since all the workers may be waiting for the storage. Call it once in a process. */
void pressure_watch(struct cache *cache, struct quota *quota);
