/* hither on the nodes of a job's ranks; follow/plan.h has the design. */
#pragma once

#include "follow/link.h"

/* `hither agent rank`: runs the program at `path` as the plan says, and ends as that does. */
int rank_main(const char *path, char *const *arguments);

/* What the rank that starts a supervisor passes on to it. */
struct supervision {
    const json_t *plan;
    const char *launch;
    const struct rank *rank;
    char *const *command;
};

/* The supervisor's main function, for link_join. It does for the ranks on this node what
 * `hither run` does for its job. */
void supervise_ranks(int listener, void *supervision);
