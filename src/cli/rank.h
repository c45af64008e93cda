/* hither beside a job's launchers and its ranks; follow/plan.h has the design. */
#pragma once

#include "follow/link.h"

/* `hither agent launch`: runs the launcher at `path` so that its ranks are followed, and ends as
 * that does. */
int launcher_main(const char *path, char *const *arguments);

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
