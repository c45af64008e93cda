/* Where output waits unless the user says: in a directory that outlasts the job, if the node has
 * one. A scheduler deletes its scratch with the job, and with it all that could be recovered. */
#pragma once

#include "node/mounts.h"

#include <limits.h>

/* Whether `path`, which is free of links, goes when the job ends, as far as can be told. */
bool goes_with_job(const struct mounts *mounts, const char *path);

/* Makes the directory for spools in the best of the default cache directories that outlasts the
 * job. False if there is none, or none that the output is as likely to fit in as in `otherwise`. */
bool lasting_home(const struct mounts *mounts, const char *otherwise, char out[static PATH_MAX]);
