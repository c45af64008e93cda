/* The latest renames and links that jobs made, by which a process that holds a copy can still find
 * the original. Entries may be torn or overwritten, so where one leads must be checked. */
#pragma once

#include "shm/shm.h"

/* Both paths are free of links, and shorter than SHORT_PATH_MAX. */
void move_record(struct shm *shm, const char *from, const char *to);

/* Whether move `number` took `path` elsewhere; if so, `moved` is where. */
bool move_apply(struct shm *shm, uint32_t number, const char *path,
                char moved[static SHORT_PATH_MAX]);
