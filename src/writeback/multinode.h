#pragma once

#include "writeback/upload.h"

/* Whether a job may write its output from other nodes, where a local directory is not. */

/* Returns why it may, as words such as "its allocation has several nodes", or NULL. A wrong yes
 * costs only speed. The text lasts until the next call. */
const char *multinode_reason(char *const *command);

/* The nodes of the job's allocation: 0 if there is none, 1, or some greater number. */
long count_nodes(void);

/* Whether a job that was given a local directory has started work on other nodes after all. What
 * that work writes to the directory's path stays where it is. */

/* Judges the launches that are new since the last call. True once one may have done so; the
 * status then names its launcher. */
bool launches_check(struct upload *upload);

/* For when the job has ended and all were harmless, which `hither recover` could not tell without
 * the run's environment. */
void launches_forget(const struct spool *spool);
