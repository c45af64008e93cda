/* Where a call on a path is decided under --write-back. The uploader either makes it in its table
 * of pending changes, or it goes on to the storage once all that it depends on has arrived there.
 *
 * These come before the decisions about the cache. Nothing here changes `errno`. */
#pragma once

#include "client/write_back.h"
#include "sys/cleanup.h"

#include <dirent.h>
#include <limits.h>

enum { GOES_ON = INT_MIN }; /* the result of a call that the wrapper is to make itself */

/* What has become of a call that may change something. */
struct deferral {
    int result;        /* the call's, with a negative errno for a failure; or GOES_ON */
    uint32_t cells[2]; /* see struct reply */
    uint64_t own_path; /* the hash of a path that is the run's own if the call makes it, or 0 */
};

/* To be called once the wrapper's own call has ended, as DEFER sees to. */
void deferral_end(const struct deferral *deferral);

/* Notes that the wrapper's own call has made the path, unless `result` is negative. Returns that.
 */
int deferral_made(const struct deferral *deferral, int result);

/* The job has made a directory with a name that was drawn at random. */
void deferral_note_own(const char *path);

/* Starts a wrapper. It returns from that unless the call goes on, and declares `deferral`. */
#define DEFER(decision)                                                                            \
    AUTO(deferral_end)                                                                             \
    const struct deferral deferral =                                                               \
        attached() && session.write_back ? (decision) : (struct deferral){.result = GOES_ON};      \
    if (deferral.result != GOES_ON)                                                                \
    return (int)with_errno(deferral.result)

/* The arguments are those of openat, mkdirat, renameat2 and unlinkat. `is_unique` says that the
 * name has been drawn at random. */
struct deferral deferred_open(int dirfd, const char *path, int flags, mode_t mode, bool is_unique);
struct deferral deferred_mkdir(int dirfd, const char *path, mode_t mode);
struct deferral deferred_rename(int from_dir, const char *from, int to_dir, const char *to,
                                unsigned flags);
struct deferral deferred_unlink(int dirfd, const char *path, int flags);

/* For chmod, chown and utimensat, with the arguments of change_begin. If `set` has nothing to set,
 * the change is of another kind, and is not deferred. */
struct deferral deferred_set_attrs(struct new_attrs set, int dirfd, const char *path, int flags);

/* For an open that must give the file on the storage, since libc or the kernel makes it. */
struct deferral direct_open(int dirfd, const char *path, int flags);

/* For any other change of a path, or of two. `flags` may hold AT_SYMLINK_NOFOLLOW for the first. */
struct deferral direct_change(int dirfd, const char *path, int flags, int other_dir,
                              const char *other);

/* For stat, with the arguments of fstatat. Returns 0 if `*attrs` is the answer, a negative errno,
 * or GOES_ON. In that case pass the storage's answer to deferred_adjust, with the same `*attrs`. */
int deferred_look(int dirfd, const char *path, int flags, struct attrs *attrs);

/* Makes attributes from the storage agree with what is or was pending. Says if it has changed any.
 */
bool deferred_adjust(const struct attrs *looked, struct attrs *attrs);

/* For access and readlink. They return the call's result, or GOES_ON. */
int deferred_access(int dirfd, const char *path, int mode, int flags);
int deferred_readlink(int dirfd, const char *path);

/* Has a path arrive, for a call that changes nothing and is never answered here. The second has a
 * directory's entries arrive too, and takes "" for `dirfd` itself. They return 0 or a negative
 * errno. */
int deferred_reach(int dirfd, const char *path, int flags);
int deferred_list(int dirfd, const char *path);

/* Whether the job is to see this entry of the directory `fd`: an upload's temporary names are left
 * out. It also gives the entry the inode number that the job knows. */
bool deferred_shows(int fd, struct dirent64 *entry);
