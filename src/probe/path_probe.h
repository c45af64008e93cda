/* Measures one path, in a child that is given up if the storage does not answer. */
#pragma once

#include "probe/results.h"

struct probe_plan {
    double seconds;
    bool read_only;
    bool load; /* only read as hard as a busy node would, starting half of `seconds` from now */

    /* Paths whose figures hold for any other on the same file system. */
    const struct path_result *earlier;
    size_t earlier_count;

    /* Called several times a second, with what is being done. False stops the probe. */
    bool (*progress)(void *context, const char *doing);
    void *context;
};

#define PROBE_TIME_RULE "--time must be from 0.1s to 1h"

static inline bool probe_time_is_sane(uint64_t microseconds)
{
    return microseconds >= 100000 && microseconds <= UINT64_C(3600000000);
}

/* The most that a probe can take. */
double probe_deadline(double seconds);

/* The caller must have only one thread. False if `progress` stopped it. */
bool probe_path(const char *path, const struct probe_plan *plan, struct path_result *out);
