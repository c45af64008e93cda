/* The producer of tasks for `hither stage`: it has the fetch engine bring in a list of files whole.
 */
#pragma once

#include "fetch/engine.h"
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
    uint32_t name;
    enum stage_result result;
    uint64_t held; /* bytes that were in the cache when it was first looked at */

    /* Of one that is STAGED_WHOLE. They are kept here, as the index may forget its record. */
    struct key key;
    usec_t only_since; /* as in struct file */
    bool is_as_found;  /* it is still the version that `found` describes */
    bool is_frozen;
};

struct stager_order {
    const struct engine_plan *plan;
    struct quota *quota;
    struct stage_item *items; /* those that are STAGED_NOT_YET are fetched */
    size_t count;
    uint64_t rate;  /* the most bytes a second, or 0 */
    bool only_look; /* set `held`, and fetch nothing */

    /* Is called often, in the caller's thread, with the bytes that are in the cache by now. It
     * returns whether to go on. */
    bool (*progress)(void *context, uint64_t done);
    void *context;
};

/* Fetches the items and sets their results. Returns 0, -EINTR or -ENOMEM. It leaves threads behind,
 * so it may be called once in a process. After -EINTR they may still use the items and the cache,
 * and the process must exit. */
int stager_run(struct stager_order order);
