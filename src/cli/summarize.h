/* The end of a run: its figures, for the summary. */
#pragma once

#include "cli/cache_context.h"
#include "view/summary.h"

/* Stops the helper, which is not above 0 if it never started, and then takes the run's figures. */
void stop_and_summarize(struct cache_context *node, pid_t helper, struct summary *out);
