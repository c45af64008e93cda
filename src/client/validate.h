/* Whether a record of the shared index (`struct file`) may stand in for its original right now, and
 * if not, why.
 *
 * A copy is served only while a check holds. A check is a look at the original's attributes on the
 * server. It holds while it is recent and the run has had no external input since it began
 * (shm/external.h). A check that no longer holds is renewed here with one request, so correctness
 * never depends on a living helper. open.h, read.h, lookup.h and mapping.h build their decisions on
 * this. */
#pragma once

#include "client/fd_table.h"
#include "client/paths.h"
#include "shm/names.h"

/* The result of a decision: the record whose copy or attributes serve the call, or else NULL and
 * the reason why the call goes to the storage. */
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
    NEED_NO_LINK = 1,   /* the last part of the path must not be a symbolic link */
    NEED_READABLE = 2,  /* it must be known that the file can be opened for reading */
    NEED_OPEN = 4,      /* the call is an open, to which close-to-open applies */
    NEED_COPY = 8,      /* it must be possible to give out a descriptor on a whole copy */
    NEED_RECENT = 16,   /* the job will read the original, so the check must be a recent one */
    NEED_LISTING = 32,  /* it must be a directory with a saved listing */
    NEED_DIR = 64,      /* it must be a directory */
    NEED_OF_LINK = 128, /* with NEED_NO_LINK: the record of a link itself will do too */
};

/* Decides whether the file at `path` can be served to a call with these `needs`. `*name` is set to
 * the path's entry in the shared index, or 0, whatever the verdict. Here and below, the record that
 * is returned is a private copy in `buffer`. */
struct verdict validate_path(int dirfd, const char *path, unsigned needs, handle_t *name,
                             struct file *buffer);

/* The same for a path that has been made absolute, and has been found by `dirfd` if it has a base.
 */
struct verdict validate_expanded(int dirfd, struct path *full, unsigned needs, handle_t *name,
                                 struct file *buffer);

/* The record that may serve a descriptor that is already open, or NULL if none may. After external
 * input it is enough that the client's cached attributes still agree with the record. */
struct file *validate_slot(struct slot *slot, int fd, struct file *buffer);

/* Whether a check that began after `since` has found that record, if need be one that is made now.
 */
bool validate_since(struct slot *slot, int fd, struct file *file, usec_t since);

/* validate_slot makes no check while a file has no copy, since its bytes are yet to be fetched. But
 * it may have grown. This says whether the record's size can be taken for the end of the file. */
bool size_is_validated(const struct slot *slot, const struct file *file);

/* The same at the start of an open or a transaction. Close-to-open applies to those, so after
 * external input the server is asked. `*has_asked` says whether it was. */
struct file *validate_slot_anew(struct slot *slot, int fd, bool *has_asked, struct file *buffer);

/* Whether the record of a descriptor on an original has the attributes that the client has, but for
 * the access time. FUSE would ask the server for that after every read. */
bool validate_attrs(struct slot *slot, int fd, struct file *buffer);

/* Why no descriptor or map may be given on the file's copy, or REASON_NONE if one may. */
enum reason why_not_hand_out(const struct file *file);

/* Why a call on a descriptor is not served. If nothing is amiss with the file or its copy, the
 * cause lies in the call, and the result is `otherwise`. This decides nothing and asks no
 * server. */
enum reason why_not_served(const struct slot *slot, enum reason otherwise);

/* Returns the reason for a database in use if the inode is marked as one, and otherwise `reason`.
 */
enum reason why_unless_database(struct inode_id id, enum reason reason);

/* The reason to report for a path that was refused for `reason`, now that the real call has `found`
 * what is there. That may give a better one, as when it is a directory or has just changed. */
enum reason why_not_found(enum reason reason, const struct attrs *found);

/* Waits up to a second for the helper to check `name`, which shows as a binding other than
 * `before`. With `only_while_checked`, the wait also ends once no living helper is checking the
 * name. */
void await_binding(handle_t name, struct binding before, bool only_while_checked);

/* Waits likewise for as long as a living helper is checking the name, or opening it ahead.
 * Returns whether one was. The wait is reported for `call`, and with no `reason` for the lack of a
 * copy. */
bool await_check(handle_t name, const char *call, enum reason reason);

/* Waits likewise for the first check of a descriptor's name. If a wait ends without one, later
 * calls for that descriptor do not wait. */
void await_first_binding(struct slot *slot);

/* To be called before the job's own lookup of `path`. If hither looked for that name before it
 * existed, the client may still remember it as missing. This makes the client ask the server
 * again. */
void drop_negative_dentry(int dirfd, const char *path);

/* Compares attributes that a real call has just given with the records of that inode, and kills
 * those of other versions. */
void validate_seen(const struct attrs *seen);

/* Checks the records of the inode that `fd` is on against the server now, and kills those that are
 * outdated. That is due after the job has taken a lock. */
void recheck_fd(int fd, struct inode_id id);
