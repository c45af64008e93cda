#pragma once

#include "writeback/spool.h"
#include <stddef.h>

/* Results that name the job's local directory, which is gone once they have arrived.
 *
 * The directory's path holds the spool's id, which is random. So a search for the id finds the path
 * however it was spelled, escaped or made relative, unless the file is compressed. Where the whole
 * path stands in plain text the destination takes its place. Anything else is UPLOAD_NAMES_LOCAL.
 */

bool bytes_name_local_dir(const struct spool *spool, const void *data, size_t size);

/* The same for an open file, whose offset is left at 0. */
bool names_local_dir(const struct spool *spool, int fd);

/* Returns a descriptor of a nameless copy of the file that names the destination instead, or else
 * UPLOAD_NAMES_LOCAL or a negative errno. */
int relocate_text(const struct spool *spool, int fd);

/* Whether the open file, which is at `path` in the local `dir`, is a list such as sha256sum
 * writes, and lists a file that will not arrive as it is. */
bool sums_relocated_file(const struct spool *spool, int dir, const char *path, int fd);

/* Gives the target that the link at `path` in the local `dir` needs at the destination. Returns
 * 0 or a negative errno, or UPLOAD_NAMES_LOCAL with the target as it is. */
int relocate_link(const struct spool *spool, int dir, const char *path, char out[static PATH_MAX]);
