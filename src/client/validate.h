/* Deciding whether a file in the shared index may stand in for the original right now. A check that
 * has run out, or that news has ended, is renewed here with one request. So none of this depends on
 * a living helper. */
#pragma once

#include "client/fd_table.h"
#include "client/paths.h"
#include "shm/names.h"

enum need {
    NEED_ATTRS = 0,
    NEED_NO_LINK = 1,  /* the last part of the path must not be a symbolic link */
    NEED_READABLE = 2, /* it must be known that the file can be opened for reading */
    NEED_COPY = 4,     /* and it must be possible to give out a descriptor on a whole copy */
};

/* The file that `path` leads to, or NULL if only the storage can say. `*name` is set either way. */
struct file *validate_path(int dirfd, const char *path, unsigned needs, uint32_t *name);

/* To be called before the job's own lookup of `path`, which must not fail only because hither has
 * asked for that name too early. */
void drop_negative_dentry(int dirfd, const char *path);

/* The file that a descriptor is on, or NULL if it is not to be served. */
struct file *validate_slot(struct slot *slot, int fd);

/* The same when an open or a transaction begins, which close-to-open applies to. `*has_asked` says
 * whether that took a check. */
struct file *validate_slot_anew(struct slot *slot, int fd, bool *has_asked);

/* Whether descriptors and maps may be given on the file's copy. */
bool may_hand_out(const struct file *file);

/* Waits a little for the helper to say what `name` leads to, unless it has since `before`. */
void await_binding(uint32_t name, struct binding before);

/* The same for a descriptor's name, unless that has been checked before. */
void await_first_binding(struct slot *slot);

/* Holds what a real call has just seen against the records of that inode. */
void validate_seen(const struct attrs *seen);

/* For a descriptor on an original that may have grown past this process's maps of its copy. */
void maps_catch_up(int fd, struct inode_id id);

/* Asks the server now, as after taking a lock. */
void recheck_fd(int fd, struct inode_id id);
