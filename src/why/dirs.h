/* A record's seconds by directory, in bounded room. */
#pragma once

#include "why/places.h"

void dirs_add(struct record *record, const struct place *place, enum activity activity,
              double seconds);

/* Merges the directories that hardly matter into their parents, and puts the costliest first. */
void dirs_finish(struct record *record);

/* The deepest directory that holds most of some seconds, on the mount that has most of them.
 * `weights` says how much each activity counts. False if no directory has any. */
bool dirs_blame(const struct record *record, const double weights[static ACT_COUNT],
                struct place *out);

/* The part of the seconds in some activities that was spent on remote mounts, from 0 to 1. */
double dirs_remote_share(const struct record *record, const double weights[static ACT_COUNT]);
