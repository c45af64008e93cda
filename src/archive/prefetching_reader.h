/* Reads files in order for one consumer, while threads read ahead of it. */
#pragma once

#include "stage/gather.h"

#include <sys/types.h>

struct reader;

/* Allocates a reader of the regular files among `items`, the first of them from `offset` on. */
struct reader *reader_start(const struct found *items, size_t count, uint64_t offset);

/* Gives the next piece, which is of one file and lasts until the next call. Returns its length, 0
 * at the end, or an error: ARCHIVES_CHANGED if the file is no longer the version that was found. */
ssize_t reader_next(struct reader *reader, const void **data);

/* Waits for the reads that are under way, and frees it. Accepts NULL. */
void reader_stop(struct reader *reader);
