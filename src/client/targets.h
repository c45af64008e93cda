/* Working out what a call's path names, for the uploader of --write-back (shm/requests.h). */
#pragma once

#include "shm/requests.h"

/* Fills in the path without asking the storage. Returns whether it is spelled as lying below a
 * directory of --write-back, in a way that the table of pending changes can be searched for. */
bool target_spell(struct target *target, int dirfd, const char *path);

/* Has the kernel follow the path as far as it exists. `follows` says whether a link at its end is
 * followed too. Returns 0, or a negative errno if it is not known where the path leads: -EAGAIN if
 * pending changes may decide that, and another if the job's call is sure to fail in the same way.
 */
int target_resolve(struct target *target, int dirfd, const char *path, bool follows);

/* Adds what a change to a resolved target needs to know. `access` has the rights that the job must
 * have on a file that is there, as for faccessat. */
void target_examine(struct target *target, int access);
