/* Measures one path. The work is done in a child process, which is abandoned if the storage stops
 * answering, so that a dead mount cannot hang the caller. */
#pragma once

#include "probe/results.h"
#include "sys/clock.h"
#include "util/strings.h"

struct probe_plan {
    usec_t duration;
    bool read_only;
    bool load; /* only read as hard as a busy node would, starting half of `duration` from now */

    /* Earlier results, whose figures are reused if the path is on the same file system. */
    const struct path_result *earlier;
    size_t earlier_count;

    /* Called several times a second with what is being done, and says whether to go on. It may be
     * NULL. */
    bool (*progress)(void *context, const char *doing);
    void *context;
};

#define PROBE_TIME_RULE "--time must be from 0.1s to 1h"

/* Whether `duration` keeps to that rule. */
static inline bool probe_time_is_sane(usec_t duration)
{
    return duration >= SECOND / 10 && duration <= (usec_t)60 * MINUTE;
}

/* The longest that a probe can take whose plan has this duration. */
usec_t probe_time_limit(usec_t duration);

/* Measures `path`. A failure is part of the result. The caller must have only one thread. */
void probe_path(const char *path, const struct probe_plan *plan, struct path_result *out);

/* Adds the paths to probe if none is named: the working directory and, unless `only_here`, the
 * home, "/" and the scratch directories. */
void probe_default_paths(struct string_list *paths, bool only_here);
