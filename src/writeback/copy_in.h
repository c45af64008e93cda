/* Starts a job's local directory from what its destination holds. */
#pragma once

#include "writeback/spool.h"

/* Set the first fields, and leave the rest zero. */
struct copying {
    const struct spool *spool;

    /* Called before anything is copied. False if there is no room, which fails with -ENOSPC. */
    bool (*make_room)(void *context, uint64_t files, uint64_t bytes);
    void *context;

    char culprit[PATH_MAX]; /* after a failure */
};

/* Copies files, links and directories, and notes in the journal that the destination has them.
 * Returns 0 or a negative errno. */
int copy_in(struct copying *copying);
