/* Doing many slow things at once. */
#pragma once

#include <stddef.h>

/* Calls `work` for each index below `count`, in up to `threads` threads, of which the caller is
 * one. */
void pool_run(size_t count, unsigned threads, void (*work)(void *context, size_t index),
              void *context);
