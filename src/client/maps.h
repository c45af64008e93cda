/* Which copies this process has mapped, and when those maps must become maps of the originals.
 *
 * No wrapper sees a load from memory. So a map is brought up to date whenever the job could learn
 * that its file has been written: at each sync point, and for a process that passes none, in a
 * signal handler; see shm/mappers.h. */
#pragma once

#include "shm/files.h"

#include <signal.h>

/* To be called before the copy of `file` is mapped, or may be. */
void maps_note(struct file *file);

/* Whether this process has ever mapped a copy. */
bool maps_exist(void);

/* Replaces all maps of copies, or those of one inode. */
void maps_revert_all(void);
void maps_revert(struct inode_id id);

/* Replaces the maps of versions that are shorter than `seen`. A program that has learnt of the new
 * size may go on to touch pages that the copy lacks. */
void maps_revert_shorter(const struct attrs *seen);

/* Whether this process has a map of some version of the inode that is over. */
bool maps_are_behind(struct inode_id id);

/* Replaces the maps of files that have been written, and of copies that were evicted. */
void maps_refresh(void);

/* The library's handler for MAPPERS_SIGNAL, which the program is not to see. */
void maps_on_signal(int number);

/* How often that has run in this thread. */
unsigned maps_signals_taken(void);

/* The program is about to handle that signal itself. */
void maps_give_up_signal(void);

void maps_forked(void);
