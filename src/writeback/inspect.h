/* What a file's attributes do not tell: its writers, its bytes, and where a link leads. */
#pragma once

#include <limits.h>
#include <stdint.h>

/* Whether some process has the file open for writing, or mapped so. -1 if that cannot be told. */
int file_has_writer(int dir, const char *path);

/* A file up to this size always has its digest kept. */
enum { MOST_DIGESTED = 64 << 10 };

/* A hash of a file's bytes; 0 if they cannot be read. In RAM a store through a map may move no
 * timestamp, so only this tells that such a file has changed. */
uint64_t file_digest(int dir, const char *path);

/* Reads a link's target, with `to` in the place of `from` if it leads into that directory. Returns
 * 0 or a negative errno. */
int link_moved(int dir, const char *path, const char *from, const char *to,
               char out[static PATH_MAX]);
