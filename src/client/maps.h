/* Which copies this process has mapped, and when those maps must become maps of the originals.
 *
 * No wrapper sees a load from memory. So a map is brought up to date whenever the job could learn
 * that its file has been written: at each sync point (see external.h), and in a signal handler for
 * a process that passes none (see shm/mappers.h). */
#pragma once

#include "shm/files.h"

/* To be called under the origin lock, before the copy of `file` is mapped through `fd`, or may be.
 * `may_map` is false if the library must not map memory for itself just now, because the program
 * has asked for an address. If the result is false, the copy must not be mapped. */
bool maps_note(const struct file *file, int fd, bool may_map);

/* Whether this process has ever mapped a copy. */
bool maps_exist(void);

/* Replaces all maps of copies, or those of one inode. */
void maps_revert_all(void);
void maps_revert(struct inode_id id);

/* Replaces the maps of versions that are shorter than `seen`. A program that has learnt of the new
 * size may go on to touch pages that the copy lacks. */
void maps_revert_shorter(const struct attrs *seen);

/* Replaces this process's maps of a copy, if the original that `fd` is on has grown past them. */
void maps_catch_up(int fd, struct inode_id id);

/* Replaces the maps of files that have been written, and of copies that were evicted. */
void maps_refresh(void);

/* Has all other threads wait, at a sync point or in the handler below, so that they store to no
 * map. Returns whether they do. The second function must follow in any case. */
bool maps_halt_other_threads(void);
void maps_resume_other_threads(void);

/* The library's handler for MAPPERS_SIGNAL. signals.c hides it from the program. */
void maps_on_signal(int number);

/* How often that handler has run in this thread. */
unsigned maps_signals_taken(void);

/* The program is about to handle that signal itself, so writers must no longer send it. */
void maps_give_up_signal(void);

/* In the child of a fork: registers the maps that it has inherited. */
void maps_forked(void);
