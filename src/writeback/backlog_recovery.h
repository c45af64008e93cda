/* Taking up a backlog whose uploader has gone. Time has passed since the job's calls, so the
 * storage is compared with what the job took it to hold. */
#pragma once

#include "writeback/draining.h"

/* Drops the changes that have arrived already, and the files that the job had not closed unless it
 * `takes_open`. Unless the upload is forced, it returns UPLOAD_CONFLICT if one of the rest would
 * replace or remove a file that the job never saw. It records its error. */
int backlog_reconcile(struct drainer *drainer, bool takes_open);

/* Drops those files from the table alone, and also those whose open never returned to the job. */
void backlog_drop_unfinished(struct drainer *drainer, bool takes_open);
