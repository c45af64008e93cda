/* A record's seconds by folder, in bounded room. */
#pragma once

#include "explain/places.h"

void folders_add(struct record *record, const struct place *place, enum activity activity,
                 double seconds);

/* Merges the folders that hardly matter into their parents, and puts the costliest first. */
void folders_finish(struct record *record);

/* The deepest folder that holds most of some seconds, on the mount that has most of them. `weights`
 * says how much each activity counts. False if no folder has any. */
bool folders_blame(const struct record *record, const double weights[static ACT_COUNT],
                   struct place *out);

/* The part of the seconds in some activities that was spent on remote mounts, from 0 to 1. */
double folders_remote_share(const struct record *record, const double weights[static ACT_COUNT]);
