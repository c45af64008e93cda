/* Calls that may hang in a mount, where not even a kill ends them. */
#pragma once

#include <stddef.h>

/* Calls `work` in a child, on a copy of the `size` bytes at `data`, and takes that copy back if it
 * returns within `seconds`. Returns 0, -ETIMEDOUT or another negative errno. */
int call_with_timeout(void (*work)(void *data), void *data, size_t size, double seconds);
