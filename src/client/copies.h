/* Opening a file's copy in the cache, and making sure that it is the right one. */
#pragma once

#include "shm/files.h"

/* Gives the path of the file's copy. */
void copy_path(const struct file *file, char out[static SHORT_PATH_MAX]);

/* Whether `attrs`, or `fd`, is that of the copy. */
bool copy_matches(const struct file *file, const struct attrs *attrs);
bool copy_is_at(const struct file *file, int fd);

/* Whether `fd` is known to be on something else by now. One that fails to answer is not. */
bool copy_has_left(const struct file *file, int fd);

/* Whether the result of a call on a copy may be the fault of the cache's disk, so that the call is
 * to be made again on the original. */
bool copy_failed(long result);

/* The record of the whole copy that `fd` is on, if it is on one. Returns `out` or NULL. */
struct file *copy_identify(int fd, const struct attrs *attrs, struct file *out);

/* Judges the result of opening the copy's path: a descriptor, or a negative errno. A copy that is
 * gone or damaged kills the record. Returns 0 or a negative errno. The caller still owns the
 * descriptor. */
int copy_accept(struct file *file, int opened);

/* Opens the copy, and judges it so. Returns the descriptor or a negative errno. */
int copy_open(struct file *file, int flags);
