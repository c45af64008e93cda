/* Whether what the job finds on a file system is news: a name, the lack of one, a listing,
 * attributes or bytes that have changed lately, and not by the run's own doing. Marker files,
 * status files and lock files are how pipelines tell a job that its input is ready.
 *
 * All of these are called after the job's own call, and leave `errno` alone. */
#pragma once

#include "shm/shm.h"

/* A lookup of `path` found `attrs`. */
void saw_name(int dirfd, const char *path, const struct attrs *attrs);

/* A lookup was answered from the shared index, with these attributes. */
void saw_cached(const struct attrs *attrs);

/* A lookup of `path` that gives no attributes succeeded, if `error` is 0, or failed so. */
void saw_result(int dirfd, const char *path, int error);

/* The job was given these attributes of an open file. */
void saw_open_file(int fd, const struct attrs *attrs);

/* It has read from a regular file that has no slot, whose attributes are now these. */
void saw_bytes(int fd, const struct attrs *attrs);

/* It has read from a remote original, whose `name` is 0 if the file was changing. */
void saw_original(int fd, uint32_t name);

/* It has read entries of the directory `path`, which is "" for `dirfd` itself. */
void saw_listing(int dirfd, const char *path);

/* The server has just given these attributes, of something that the job has looked at. */
void saw_fresh_attrs(const struct attrs *attrs);

/* These go around a call that makes or removes the entry `path`, so that the job's own change is
 * not taken for news later. If the call succeeds only where the name was missing, as mkdir does, it
 * is `exclusive`, and tells the job so. `error` is 0 or the call's errno. */
void entry_change_begin(int dirfd, const char *path, bool removes);
void entry_change_end(int dirfd, const char *path, bool exclusive, int error);

/* The job has opened a file to write it, or is about to close one. */
void note_own_file(int fd, const struct attrs *attrs);
void note_closing(int fd);

/* Whether the run itself has left the file as it is. */
bool is_own_version(const struct attrs *attrs);
