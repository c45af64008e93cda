/* The scratch directories of this node, in which a cache could live. */
#pragma once

#include "node/mounts.h"

#include <limits.h>

enum { SCRATCH_MAX = 16 };

struct scratch {
    char path[PATH_MAX]; /* an existing, writable directory, free of links */
    bool in_memory;
    bool nearly_full;
    bool has_unknown_limit; /* a scheduler limits it, and does not say to what */
};

/* Fills `found` with the candidates, best first: disks, then RAM. Returns their number. */
size_t scratch_find(const struct mounts *mounts, struct scratch found[static SCRATCH_MAX]);

/* Puts disks before RAM, and among each the nearly full and those of unknown limit last. It keeps
 * the order otherwise, so that the next run finds the same cache whichever disk has more room by
 * then. */
void scratch_rank(struct scratch *found, size_t count);
