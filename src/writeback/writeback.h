#pragma once

#include "node/mounts.h"
#include "writeback/spool.h"
#include <limits.h>

/* The destination before the job starts. */

/* Whether `place` names an archive to be made, and not a directory. */
bool destination_is_zip(const char *place);

/* Makes the directory that `place` is or is in, and sees that it can be written to. Sets the fields
 * of `order` that say where the output goes. Returns 0, a negative errno or ARCHIVES_NO_LIBRARY. */
int destination_prepare(const char *place, struct spool_config *config);

/* Where output waits unless the user says: in a directory that outlasts the job, if the node has
 * one. A scheduler deletes its scratch with the job, and with it all that could be recovered. */

/* Whether `path`, which is free of links, goes when the job ends, as far as can be told. */
bool is_job_scratch(const struct mounts *mounts, const char *path);

/* Makes the directory for spools in the best of the default cache directories that outlasts the
 * job. False if there is none, or none that the output is as likely to fit in as in `otherwise`. */
bool find_persistent_dir(const struct mounts *mounts, const char *otherwise,
                         char out[static PATH_MAX]);

/* Starts a job's local directory from what its destination holds. */

/* Set the first fields, and leave the rest zero. */
struct copying {
    const struct spool *spool;

    /* Called before anything is copied. False if there is no room, which fails with -ENOSPC. */
    bool (*make_room)(void *context, uint64_t files, uint64_t bytes);
    void *context;

    char failed_path[PATH_MAX]; /* after a failure */
};

/* Copies files, links and directories, and notes in the journal that the destination has them.
 * Returns 0 or a negative errno. */
int copy_in(struct copying *copying);
