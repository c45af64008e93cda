/* Maps of copies, which must become maps of the original when this process writes the file, or
 * learns that it has changed. */
#pragma once

#include "board/files.h"

/* To be called before the copy of `file` is mapped. */
void remap_note(const struct file *file);

/* Whether this process has ever mapped a copy. */
bool remap_possible(void);

void remap_inode(struct inode_id id);

/* The same for versions that are over. A program that has learnt of a new size may go on to touch
 * pages that the copy lacks. */
void remap_outdated(struct inode_id id);
