/* How much scratch space a job's scheduler allows it. Such a limit is enforced by killing the job,
 * while statfs shows the whole disk. */
#pragma once

#include "node/mounts.h"

#include <limits.h>
#include <stdint.h>

struct allowance {
    const char *scheduler; /* NULL if none is known to limit the directory */
    uint64_t bytes;        /* 0 if it does not say how many */
    char dir[PATH_MAX];    /* all that counts against them is in here */
};

/* The allowance that covers `dir`, which exists and is free of links. */
void allowance_find(const struct mounts *mounts, const char *dir, struct allowance *out);

static inline bool allowance_is_unknown(const struct allowance *allowance)
{
    return allowance->scheduler && !allowance->bytes;
}

/* The bytes that are left of one that is known. The directory that `spared` is open on is not
 * counted. This looks at every file. */
uint64_t allowance_left(const struct allowance *allowance, int spared);
