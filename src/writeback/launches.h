/* Whether a job that was given a local directory has started work on other nodes after all. What
 * that work writes to the directory's path stays where it is. */
#pragma once

#include "writeback/upload.h"

/* Judges the launches that are new since the last call. True once one may have done so; the
 * tracking then names its launcher. */
bool launches_reach_out(struct upload *upload);

/* For when the job has ended and all were harmless, which `hither recover` could not tell without
 * the run's environment. */
void launches_forget(const struct spool *spool);
