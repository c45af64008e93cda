#pragma once

#include "stage/gather.h"
#include <sys/types.h>

/* Files read in order by one consumer, while threads read ahead of it. */

struct reader;

/* Reads those of `items` that are regular files, the first from `offset` on. NULL if it cannot. */
struct reader *reader_start(const struct found *items, size_t count, uint64_t offset);

/* The length of the next piece, which is of one file and lasts until the next call. 0 at the end, a
 * negative errno, or ARCHIVES_CHANGED if the file is no longer the version that was found. */
ssize_t reader_next(struct reader *reader, const void **data);

void reader_stop(struct reader *reader);
