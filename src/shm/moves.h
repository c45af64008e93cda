/* A ring of the latest renames and links that jobs have made, through which a process that holds a
 * copy can still find the original. Any process claims the next entry by raising `moves_made`, and
 * then writes it without a lock. An entry may thus be torn or overwritten, so the reader must check
 * the file that it leads to. */
#pragma once

#include "shm/shm.h"

/* Records a move. Both paths are free of symbolic links, and shorter than SHORT_PATH_MAX. */
void move_record(struct shm *shm, const char *from, const char *to);

/* Whether move `number` took `path` elsewhere; if so, `moved` is where. */
bool move_apply(struct shm *shm, uint32_t number, const char *path,
                char moved[static SHORT_PATH_MAX]);
