/* Replacing this process's maps of a copy by maps of the original, at the same addresses. maps.h
 * decides when. */
#pragma once

#include "shm/files.h"

/* Replaces all maps of the copy of the file at `path`. The caller holds the origin lock (see
 * fd_table.h). Returns 0 or a negative errno, of which only -EMFILE is worth another try. */
int remap_file(const struct file *file, const char *path);

/* Notes that the program has used madvise or mlock, whose settings a new map must get too. */
void remap_note_advice(void);
