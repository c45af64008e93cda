/* The files whose copies this process has mapped, or may have.
 *
 * No wrapper follows munmap, so a file stays in the set until its maps are reverted, or until a
 * sweep finds that the kernel lists none. Each has a place, from 0 on. Callers add and remove under
 * the origin lock (fd_table.h). Anyone may read, and must look again under that lock before acting
 * on what it found. The tags of the places are stored in sequentially consistent order. */
#pragma once

#include "client/held.h"

/* Adds a file whose copy is whole, unless it is there. `fd` is the descriptor that it is mapped
 * through, and `may_map` is as for held_reserve. False if there is no room, or if the file's record
 * has been forgotten. */
bool mapped_add(const struct file *file, int fd, bool may_map);

/* Removes the file at a place. */
void mapped_remove(uint32_t place);

uint32_t mapped_count(void);

/* Finds the first file from `*place` on, or the first of the inode `only` unless that is NULL. */
bool mapped_find(const struct inode_id *only, uint32_t *place, struct file *out);

/* The path of the original of the file at a place. Returns `out`. */
char *mapped_path(uint32_t place, char out[static SHORT_PATH_MAX]);
