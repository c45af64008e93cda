/* Giving way to a job that fills the cache's disk, before its writes fail. */
#pragma once

#include "cache/quota.h"

/* Starts a thread that watches the free space and evicts, until the process ends. It is its own,
 * since all others may be waiting for the storage. */
void pressure_watch(struct cache *cache, struct quota *quota);
