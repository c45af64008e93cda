/* What `hither stage` says. */
#pragma once

#include "stage/staging.h"
#include "view/progress.h"

#include <jansson.h>

/* Shows how far it has come, with the rate in bytes a second and the time that is left. */
void staging_show_progress(struct progress *progress, uint64_t done, uint64_t all, double rate);

/* Says that not all fits in the cache, and whether the rest is staged all the same. */
void staging_say_too_large(const struct staging_summary *summary, bool goes_on);

/* The result for --json. */
json_t *staging_json(const struct staging_summary *summary);

/* The tree's path and a dry run's answer go to stdout, and the rest to stderr. */
void staging_print(const struct staging_summary *summary, bool quiet);

/* Prints a line for each node's result. */
void staging_print_nodes(const json_t *nodes);
