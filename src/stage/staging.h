/* What `hither stage` does on one node, in three steps: it finds the files and chooses those that
 * fit, fetches them, and then pins them, makes the tree and adds it all up. */
#pragma once

#include "stage/stager.h"

#include <time.h>

struct staging_summary {
    uint64_t files[STAGED_COUNT], bytes[STAGED_COUNT];
    uint64_t wanted_bytes, planned_bytes, capacity; /* all that is remote, and what fits of it */
    uint64_t held_bytes, fetched_bytes, failures;
    double seconds;
    time_t pinned_until;      /* or 0 */
    const char *cache, *tree; /* the second may be NULL */
    bool dry_run;
    bool needs_frozen; /* some copies cannot be checked against their originals */
};

struct staging {
    /* The caller sets these, and leaves the rest zero. */
    const struct engine_plan *plan;
    const struct string_list *includes, *excludes; /* globs */
    uint64_t rate;                                 /* the most bytes a second, or 0 */
    bool dry_run, makes_tree;
    /* These are called in the caller's thread. `on_fetch` returns whether to go on. */
    void (*on_search)(void *context, size_t files);
    bool (*on_fetch)(void *context, uint64_t done);
    void (*on_failure)(void *context, const char *path, const char *problem);
    void *context;

    struct staging_summary summary; /* it is kept up to date for those */
    struct gathering found;
    struct quota *quota;
    struct stage_item *items; /* one for each file that was found */
    usec_t began;
    char tree[PATH_MAX];
};

/* Finds the files under `roots`, and takes them in order for as long as they fit. Returns 0 or
 * -ENOMEM. */
int staging_plan(struct staging *staging, const struct string_list *roots);

/* Fetches those. Its errors and its limits are those of stager_run. */
int staging_fetch(struct staging *staging);

/* Pins the copies until `until`, unless that is 0, and makes a tree that lasts as long. Only with
 * `shortens_pins` may a pin end earlier than it would have. */
void staging_finish(struct staging *staging, time_t until, bool shortens_pins);
