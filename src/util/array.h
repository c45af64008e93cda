/* Arrays that grow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes room in `*items` for `count` elements of `size` bytes, zeroing what it adds. `items` is the
 * address of the array's pointer. False if memory runs out, which leaves the array as it was. */
bool array_reserve(void *items, size_t *capacity, size_t count, size_t size);

/* The same, given the variables themselves. */
#define ARRAY_RESERVE(items, capacity, count)                                                      \
    array_reserve((void *)&(items), &(capacity), count, sizeof(__typeof__(*(items))))
