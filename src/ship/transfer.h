/* The requests of one batch, many at a time. */
#pragma once

#include "ship/batch.h"

/* A larger file may take several batches, and so goes under a temporary name of its own. */
enum { LARGE_FILE = 32 << 20 };

/* Sets each item's state or error. What has arrived is synced, and no temporary name is left but
 * those of uploads that are under way. */
void transfer(struct batch *batch);
