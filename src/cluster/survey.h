/* The work of `hither nodes`: probes each node of a cluster, finds the outliers, measures those
 * again, and explains why the user's command was slow on them. */
#pragma once

#include "cluster/node_results.h"
#include "cluster/rpc.h"

struct survey {
    struct cluster *cluster;
    const struct node_results *earlier; /* to compare with; may be NULL */
    bool repeats_paths;                 /* with no `paths`, those of `earlier` are measured */

    /* With no paths and no command, they are the working directory and each node's scratch. */
    const struct string_list *paths;
    usec_t duration; /* of the probe of each path, or 0 to choose it by the number of nodes */
    bool read_only;
    bool together; /* use the storage from all nodes at once, and measure how it scales */

    char *const *command; /* to time on each node, in the working directory; may be NULL */
    usec_t timeout;       /* of the command */

    struct rpc_progress progress;
};

/* Returns 0, -EINTR if it was cancelled, or another negative errno. Free `out` in any case. */
int survey_run(const struct survey *survey, struct node_results *out);
