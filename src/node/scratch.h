/* Where on this node a cache could live. */
#pragma once

#include "node/mounts.h"

#include <limits.h>

enum { SCRATCH_MAX = 16 };

struct scratch {
    char path[PATH_MAX]; /* an existing, writable folder, free of links */
    bool in_memory;
};

/* Fills `found` with the node-local candidates, best first: disks, then RAM. Returns their number. */
size_t scratch_find(const struct mounts *mounts, struct scratch found[static SCRATCH_MAX]);
