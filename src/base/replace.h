/* Files that are replaced whole. */
#pragma once

#include <stddef.h>

/* Makes `data` the content of `path`, as a private file, so that a reader sees all of the old or
 * all of the new. A symbolic link is followed and kept. What cannot be replaced, such as
 * /dev/stdout or a FIFO, is written to. Returns 0 or a negative errno. */
int replace_file(const char *path, const void *data, size_t size);
