/* Private memory straight from the kernel, for code that may not call malloc. */
#pragma once

#include <stddef.h>

/* Gives `pages` of `old_size` bytes a new size, and may move them. With NULL it makes new ones.
 * Returns NULL on failure, which leaves the old ones as they are. */
void *pages_resize(void *pages, size_t old_size, size_t size);

/* `pages` may be NULL. */
void pages_free(void *pages, size_t size);
