/* Whether a file in the shared index may stand in for its original right now, and if not, why.
 *
 * A copy is served only under a check: a look at the original's attributes that is recent, and that
 * the run has had no input from outside since (shm/external.h). A check that no longer holds is
 * renewed here with one request, so correctness never depends on a living helper. open.h, read.h,
 * lookup.h and mapping.h build their decisions on this. */
#pragma once

#include "client/fd_table.h"
#include "client/paths.h"
#include "shm/names.h"

/* The result of a decision: the file whose copy or attributes serve the call, or else NULL and the
 * reason why the call goes to the storage. */
struct verdict {
    struct file *file;
    enum reason reason;
};

static inline struct verdict serve(struct file *file)
{
    return (struct verdict){file, REASON_NONE};
}

static inline struct verdict refuse(enum reason reason)
{
    return (struct verdict){NULL, reason};
}

/* What a call needs beyond the file's attributes. */
enum need {
    NEED_ATTRS = 0,
    NEED_NO_LINK = 1,  /* the last part of the path must not be a symbolic link */
    NEED_READABLE = 2, /* it must be known that the file can be opened for reading */
    NEED_COPY = 4,     /* it must be possible to give out a descriptor on a whole copy */
};

/* Decides on the file that `path` leads to. `*name` is set to the path's entry in the shared index,
 * or 0, whatever the verdict. Here and below, the file that is returned is in `buffer`. */
struct verdict validate_path(int dirfd, const char *path, unsigned needs, handle_t *name,
                             struct file *buffer);

/* The file that a descriptor is on, or NULL if it is not to be served. */
struct file *validate_slot(struct slot *slot, int fd, struct file *buffer);

/* The same at the start of an open or a transaction, to which close-to-open applies. `*has_asked`
 * says whether that took a check. */
struct file *validate_slot_anew(struct slot *slot, int fd, bool *has_asked, struct file *buffer);

/* Why no descriptor or map may be given on the file's copy, or REASON_NONE if one may. */
enum reason why_not_hand_out(const struct file *file);

/* Why a descriptor's file is not served. If nothing is amiss with the file or its copy, the cause
 * lies in the call, and the result is `otherwise`. This only explains, and asks no server. */
enum reason why_not_served(const struct slot *slot, enum reason otherwise);

/* Returns `reason`, unless the file is better explained as a database in use. */
enum reason why_unless_database(struct inode_id id, enum reason reason);

/* Refines the `reason` of a verdict on a path, now that the real call has shown what is there. */
enum reason why_not_found(enum reason reason, const struct attrs *found);

/* Waits a little for the helper to say what `name` leads to, unless it has since `before`. With
 * `only_while_checked`, the wait also ends once no living helper is checking the name. */
void await_binding(handle_t name, struct binding before, bool only_while_checked);

/* The same for a descriptor's name, unless that has been checked before. */
void await_first_binding(struct slot *slot);

/* To be called before the job's own lookup of `path`, which must not fail only because hither has
 * asked for that name too early. */
void drop_negative_dentry(int dirfd, const char *path);

/* Compares attributes that a real call has just given with the records of that inode, and kills
 * those of other versions. */
void validate_seen(const struct attrs *seen);

/* Checks the records of an inode against the server now, as is due after taking a lock. */
void recheck_fd(int fd, struct inode_id id);
