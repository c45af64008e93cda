/* What `hither stage` does on one node, in three steps: it finds the files and chooses those that
 * fit, has the fetch engine bring them in whole, and then pins them, makes the tree and adds it all
 * up. */
#pragma once

#include "fetch/engine.h"
#include "fetch/spans.h"
#include "stage/gather.h"

enum stage_result {
    STAGED_NOT_YET,
    STAGED_WHOLE,
    STAGED_NEEDLESS, /* empty, local or skipped */
    STAGED_NO_ROOM,
    STAGED_CHANGING,
    STAGED_UNREADABLE,
    STAGED_COUNT,
};

/* One file to stage. */
struct stage_item {
    const struct found *found;
    handle_t name;
    enum stage_result result;
    uint64_t held; /* bytes that were in the cache when it was first looked at */

    /* Of one that is STAGED_WHOLE. They are kept here, as the index may forget its record. */
    struct key key;
    usec_t only_since; /* as in struct file */
    bool is_as_found;  /* it is still the version that `found` describes */
    bool is_frozen;
};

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
    /* These are called in the caller's thread. `on_fetch` is given the bytes that are in the cache
     * by now, and returns whether to go on. */
    void (*on_search)(void *context, size_t files);
    bool (*on_fetch)(void *context, uint64_t done);
    void (*on_failure)(void *context, const char *path, const char *problem);
    void *context;

    struct staging_summary summary; /* it is up to date whenever those are called */
    struct cache *cache;
    struct gathering found;
    struct quota *quota;
    struct stage_item *items; /* one for each file that was found */
    usec_t began;
    char tree[PATH_MAX];

    struct engine engine; /* its lock is over the rest, and over the items during a pass */
    int pass;
    size_t next, end; /* the items of this round that are still to be checked */
    uint64_t held;    /* the sum of the items' */
    struct spans spans;
};

/* Finds the files under `roots`, and takes them in order for as long as they fit. Returns 0 or
 * -ENOMEM. */
int staging_plan(struct staging *staging, const struct string_list *roots);

/* Fetches those, or in a dry run only finds out how much of each is held. Returns 0, -EINTR or
 * -ENOMEM. It leaves threads behind, so `staging` must last as long as the process. After -EINTR
 * they may still use the cache, and the process must exit. */
int staging_fetch(struct staging *staging);

/* Pins the copies until `until`, unless that is 0, and makes a tree that lasts as long. Only with
 * `shortens_pins` may a pin end earlier than it would have. */
void staging_finish(struct staging *staging, time_t until, bool shortens_pins);
