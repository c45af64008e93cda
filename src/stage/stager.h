/* Fetches a list of files whole, with the tasks, the threads and the throttle of the helper. */
#pragma once

#include "prefetch/engine.h"
#include "stage/gather.h"

enum staged {
    STAGED_NOT_YET,
    STAGED_WHOLE,
    STAGED_NEEDLESS, /* empty, local or skipped */
    STAGED_NO_ROOM,
    STAGED_CHANGING,
    STAGED_UNREADABLE,
    STAGED_COUNT,
};

struct errand {
    const struct found *found;
    uint32_t name;
    enum staged result;
    uint64_t held; /* bytes that were in the cache when it was first looked at */
};

struct staging {
    const struct engine_plan *plan;
    struct quota *quota;
    struct errand *errands; /* those that are STAGED_NOT_YET are fetched */
    size_t count;
    uint64_t rate;  /* the most bytes a second, or 0 */
    bool only_look; /* set `held`, and fetch nothing */

    /* Called often, with the bytes that are in the cache. False stops it. */
    bool (*progress)(void *context, uint64_t done);
    void *context;
};

/* Returns 0, -EINTR or -ENOMEM. Threads are left behind, so it is for once in a process, and after
 * -EINTR that must exit. */
int stager_run(const struct staging *staging);

/* The record of a file that is STAGED_WHOLE, or NULL if it has been removed since. */
const struct file *stager_file(const struct cache *cache, const struct errand *errand);
