/* Replacing a launcher or a rank, before its main, by `hither agent`, which then starts it anew.
 * follow/plan.h has the design. */
#pragma once

#include "shm/launchers.h"

/* The launcher that this program is, or NULL. One that is only asked about itself counts as none.
 */
const struct launcher *launcher_of_self(char *const *arguments);

/* Whether hither can follow this launcher, which may be NULL, and the job is to be followed. */
bool is_to_be_followed(const struct launcher *launcher);

/* Runs `hither agent VERB PRELOAD AUDIT PATH ARGUMENT...` in this process. The first two words are
 * the values of LD_PRELOAD and LD_AUDIT, which the agent itself runs without. It returns only if
 * that cannot be done, and nothing that the program starts is then followed. */
void hand_over(const char *verb, char *const *arguments);

/* Does that for a launcher that is to be followed. One that cannot be, such as sbatch, starts a job
 * of its own, which must not take the plan along. `launcher` may be NULL. */
void hand_over_launcher(const struct launcher *launcher, char *const *arguments);
