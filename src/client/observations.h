/* Whether what the job finds on a file system is external input. It is if a name, a listing, a
 * file's attributes or its bytes have changed lately, and not by the run's own doing. That matters
 * because pipelines tell a job that its data is ready through marker, status and lock files.
 *
 * Unless said otherwise, these are called after the job's own call. They leave `errno` alone. A
 * `status` is the outcome of that call: 0 or a negative errno. */
#pragma once

#include "client/fd_table.h"
#include "shm/shm.h"

/* A lookup of `path` has found `attrs`. */
void observe_name(int dirfd, const char *path, const struct attrs *attrs);

/* A lookup was answered from the shared index, with these attributes. */
void observe_cached(const struct attrs *attrs);

/* A lookup of `path` has failed, or is of a kind that gives no attributes. */
void observe_lookup(int dirfd, const char *path, int status);

/* The job was given these attributes of an open file. */
void observe_open_file(int fd, const struct attrs *attrs);

/* It has read from a regular file that has no slot, and whose attributes are now these. */
void observe_read(int fd, const struct attrs *attrs);

/* These three let a read of a small file that was fetched ahead do without a deferred check. The
 * job has got a descriptor from the fd store, is about to read from an original, or closes one. */
void observe_reopen(handle_t name, const struct file *file);
void observe_before_read(handle_t name);
void observe_close(handle_t name);

/* It has read from a remote original, unless the slot has outlived its descriptor. */
void observe_original_read(struct slot *slot, int fd);

/* What the table of observations knows an absolute path by. */
uint64_t observation_key(const char *path);

/* Whether the last lookup of that path found nothing, as far as that is remembered. */
bool was_found_missing(uint64_t key);

/* It has been told from a saved listing that the path is missing. */
void observe_cached_absence(uint64_t key);

/* It has read entries of the directory `path`, which is "" for `dirfd` itself. */
void observe_listing(int dirfd, const char *path);

/* A deferred check has just got these attributes from the server. */
void observe_checked(const struct attrs *attrs);

/* These go around a call that makes or removes the entry `path`, so that the job's own change is
 * not taken for external input later. A call that succeeds only if the name was missing, as mkdir
 * does, is `exclusive`: its success tells the job that the name was missing. */
void entry_change_begin(int dirfd, const char *path, bool removes);
void entry_change_end(int dirfd, const char *path, bool exclusive, int status);

/* The job has made or truncated a file in order to write it. */
void note_own_file(int fd, const struct attrs *attrs);

/* It has made shared memory under a new name, as PyTorch does for each batch. */
void note_own_memory(int fd);

/* The job is about to close `fd`, which may be on such a file. */
void note_closing(int fd);

/* Whether the run itself has left the file as it is. */
bool is_own_version(const struct attrs *attrs);
