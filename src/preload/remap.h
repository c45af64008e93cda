/* Maps of copies, which must become maps of the original when this process writes the file, or
 * learns that it has grown. */
#pragma once

#include "board/files.h"

/* To be called before the copy of `file` is mapped. */
void remap_note(const struct file *file);

/* Whether this process has ever mapped a copy. */
bool remap_possible(void);

void remap_inode(struct inode_id id);

/* Whether this process has a map of some version of the inode that is over. */
bool remap_is_behind(struct inode_id id);

/* Replaces the maps of versions that are shorter than `seen`. A program that has learnt of the new
 * size may go on to touch pages that the copy lacks. */
void remap_grown(const struct attrs *seen);
