/* What `hither stage` says. */
#pragma once

#include "stage/stager.h"
#include "view/progress.h"

#include <jansson.h>

struct staging_summary {
    uint64_t files[STAGED_COUNT], bytes[STAGED_COUNT];
    uint64_t wanted_bytes, planned_bytes, capacity; /* all that is remote, and what fits of it */
    uint64_t held_bytes, fetched_bytes, failures;
    double seconds;
    time_t pinned_until; /* or 0 */
    const char *cache, *tree;
    bool dry_run;
    bool needs_frozen; /* some copies cannot be checked against their originals */
};

void staging_show_progress(struct progress *progress, uint64_t done, uint64_t all, double rate);

void staging_say_too_large(const struct staging_summary *summary, bool goes_on);

json_t *staging_json(const struct staging_summary *summary);

/* The tree's path and a dry run's answer go to stdout, and the rest to stderr. */
void staging_print(const struct staging_summary *summary, bool quiet);

/* A line for each of the nodes of cli/remote.h. */
void staging_print_nodes(const json_t *nodes);
