/* Maps of copies, which must become maps of the original when this process writes the file. */
#pragma once

#include "board/files.h"

/* To be called before the copy of `file` is mapped. */
void remap_note(const struct file *file);

/* Whether this process has ever mapped a copy. */
bool remap_possible(void);

void remap_inode(struct inode_id id);
