/* Reading through a descriptor on an original, from the cached blocks where they are present. */
#pragma once

#include "client/fd_table.h"

/* Moves up to `size` bytes at `offset` of `from` to wherever they go, of which `done` have gone so
 * far. Returns the count or a negative errno. */
typedef long mover(int from, uint64_t offset, size_t size, size_t done, void *context);

/* Moves a range of the file, each piece from the copy or the original, until one comes short.
 * Returns the count, or a negative errno if nothing was moved. */
long blocks_move(struct slot *slot, int fd, uint64_t offset, size_t size, mover *move,
                 void *context);

/* Tells the helper of a read that is about to go to the original whatever the cache holds. */
void blocks_announce_unseen(struct slot *slot, uint64_t offset, size_t size);

/* Counts bytes as read, for the summary and for the helper's guesses. */
void blocks_count(struct slot *slot, uint64_t bytes, bool cached);

/* The most that Linux moves in one call. */
enum { MOVE_MAX = 0x7ffff000 };
