/* What a launcher needs in order to pass libhither-rank.so on to its ranks, and how a rank gets its
 * own environment back. */
#pragma once

#include "cluster/coprocess.h"
#include "follow/plan.h"

/* Changes the environment for the launcher at `path`, and gives the arguments to start it with.
 * Returns 0 or a negative errno. */
int launch_prepare(const char *path, char *const *arguments, json_t *plan, struct args *out);

/* In a rank: undoes what that has done to its environment. */
void launch_undo(json_t *plan);
