/* What a live run shows of itself: its entry in `hither status`, and the debug log. */
#pragma once

#include "cli/cache_context.h"

#include <sys/types.h>

/* Starts as all zeros. */
struct reporting {
    pid_t log_writer; /* the child that writes the debug log's file, or 0 */
    const char *log_path;
};

/* To be called once the plan has its command, and before the helper and the job start. Returns 0,
 * or a negative errno once it has said that the debug log cannot be written. */
int reporting_start(struct reporting *reporting, const struct settings *settings,
                    const struct cache_context *node);

/* Finishes the debug log, if there is one, and says so if that is incomplete. */
void reporting_stop(struct reporting *reporting);
