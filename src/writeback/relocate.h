/* Corrects results that contain the path of the local directory, which is gone once they arrive.
 *
 * That path holds the spool's id, which is random. So a search for the id finds the path however it
 * was spelled, escaped or made relative, unless the file is compressed. Where the whole path stands
 * in plain text, the destination takes its place. Any other mention cannot be corrected safely, and
 * gives UPLOAD_NAMES_LOCAL. */
#pragma once

#include "writeback/spool.h"

/* Whether the bytes contain the spool's id. */
bool bytes_name_local_dir(const struct spool *spool, const void *data, size_t size);

/* The same for an open file, whose offset is left at 0. */
bool names_local_dir(const struct spool *spool, int fd);

/* Returns a descriptor of a nameless copy of the file, which names the destination instead. */
int relocate_text(const struct spool *spool, int fd);

/* Whether the open file, which is at `path` in the local `dir`, is a list of checksums such as
 * sha256sum writes, and lists a file that relocation will change. */
bool sums_relocated_file(const struct spool *spool, int dir, const char *path, int fd);

/* Gives the target that the link at `path` in the local `dir` needs at the destination. `out` is
 * filled in after UPLOAD_NAMES_LOCAL too. */
int relocate_link(const struct spool *spool, int dir, const char *path, char out[static PATH_MAX]);

/* Reads a link's target, with `to` in the place of `from` if it leads into that directory. */
int link_moved(int dir, const char *path, const char *from, const char *to,
               char out[static PATH_MAX]);
