/* Files read in order by one consumer, while threads read ahead of it. */
#pragma once

#include "stage/gather.h"

#include <sys/types.h>

struct reel;

/* Reads those of `items` that are regular files, the first from `offset` on. NULL if it cannot. */
struct reel *reel_start(const struct found *items, size_t count, uint64_t offset);

/* The length of the next piece, which is of one file and lasts until the next call. 0 at the end, a
 * negative errno, or ARCHIVES_CHANGED if the file is no longer the version that was found. */
ssize_t reel_next(struct reel *reel, const void **data);

void reel_stop(struct reel *reel);
