/* Where listings are decided.
 *
 * A DIR is always libc's own. If the directory is frozen and its listing is saved, opendir puts the
 * DIR's descriptor on that copy, so the storage is not asked to open anything. Whatever shows the
 * descriptor to the program, as dirfd does, reverts it first.
 *
 * The first readdir decides the rest, wherever the descriptor is. With a saved listing, all entries
 * come from that. Without one they come from the storage, and are collected in a draft for the
 * helper to save (shm/drafts.h). Nothing here changes `errno`. */
#pragma once

#include "client/open.h"

#include <dirent.h>

/* Decides an opendir. With a verdict that has a record, the wrapper opens a DIR on any directory,
 * and passes its descriptor to listing_take_copy. That returns whether it is on the copy now. */
struct verdict decide_opendir(struct opening *opening, const char *path);
bool listing_take_copy(struct opening *opening, struct file *dir, int fd);

/* `dir` is new, and has the descriptor `fd`. `path` is that of an opendir, or NULL. */
void listing_begin(const void *dir, int fd, const char *path);

/* The job has just opened `fd` on a directory, so nobody else shares its offset yet. */
void listing_note_open(int fd);

/* The process is about to have a child, which may move the offsets of its descriptors. */
void listing_note_child(void);

/* libc's readdir. */
typedef struct dirent64 *entry_reader(void *dir);

/* Gives the next entry as readdir does, from the cache or through `real`. Only this sets `errno`.
 * With a `copy`, the entry is copied there before another thread can read the next. */
struct dirent64 *listing_next(void *dir, int fd, entry_reader *real, struct dirent64 *copy);

/* These two return whether they have done what telldir and seekdir do. If not, libc's must. */
bool listing_offset(const void *dir, int fd, long *out);
bool listing_seek(const void *dir, int fd, long offset);

/* Before a rewinddir, and before a closedir. */
void listing_rewind(const void *dir, int fd);
void listing_end(const void *dir, int fd);

/* Gives what getdents64 would. Returns the count, or -ENODATA if the real call must be made. */
long listing_read_at_once(int fd, char *entries, size_t size);

/* To be called after a real call that `began` then, and has read entries of `fd`. */
void listing_note_real_read(int fd, usec_t began);
