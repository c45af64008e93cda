/* Replacing this process's maps of a copy by maps of the original, at the same addresses. */
#pragma once

#include "shm/files.h"

/* The caller has the turn; see table.h. False if the process has no descriptor to spare. */
bool remap_file(const struct file *file);

/* The program has used madvise or mlock, whose settings a new map must get too. */
void remap_note_advice(void);
