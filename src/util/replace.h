/* Files that are replaced whole. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether `path` is a name such as /dev/stdout, for a file that is already open. */
bool is_open_file(const char *path);

/* Makes `data` the content of `path`, as a private file, so that a reader sees all of the old or
 * all of the new. A symbolic link is followed and kept. What cannot be replaced, such as
 * /dev/stdout or a FIFO, is written to. Returns 0 or a negative errno. */
int replace_file(const char *path, const void *data, size_t size);
