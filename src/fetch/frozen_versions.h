/* Making a job's own changes to a frozen directory known on its other nodes. Each node has its own
 * table of the directory, and erases only what it sees changed. So a job with ranks that has
 * changed the directory gives it a new version, in a file in the state directory, and a run uses
 * only the records that were made under the version that it finds at its start. */
#pragma once

#include "shm/shm.h"

/* The version of the directory with this real path, or 0 if it has none. It may hang, as the state
 * directory may. `state` may be NULL, here and below. */
uint64_t frozen_version_read(const char *state, const char *path);

/* Gives a new version to each directory that the run has changed since the last call. */
void frozen_versions_publish(struct run *run, const char *state);

/* Drops the tables of the run's directories that have had a new version since its start. */
void frozen_versions_follow(struct shm *shm, const struct run *run, const char *state);
