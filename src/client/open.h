/* Where an `open` is decided. open, openat, creat and fopen all take these steps:
 *
 *   1. decide_open looks the path up in the shared index. Its verdict has a record only if the
 *      flags merely read, the path is bound to a record with a whole copy, nobody has written or
 *      locked that file, and its check still holds or can be renewed (validate_path in validate.h).
 *   2. With such a verdict the wrapper opens the copy, and opening_take_copy enters the descriptor
 *      in the fd table. The storage has not been asked to open anything. This step can still
 *      refuse: the copy may be gone, the file may just have been locked, the descriptor may be
 *      below 3 or beyond the fd table, or the process may be a vfork child.
 *   3. If either step refuses, the wrapper takes a descriptor on the original from the fd store
 *      (reopen.h), or else makes the real call. It passes the result to opening_end. For a remote
 *      file, that posts an event to the helper. It may then wait up to a second for the helper's
 *      check, if the device is new to the run or the file is not small and may be cached already.
 *      If the cache turns out to hold a whole copy, the descriptor is swapped for one on that. If
 *      not, it stays on the original, and each read is decided by itself (read.h).
 *
 * The open is reported by step 2 if that succeeds, and otherwise by step 3 (report.h). Step 3
 * reports before it swaps the descriptor, so such an open counts as one on the storage even if all
 * its reads come from the copy. Nothing here changes `errno`. */
#pragma once

#include "client/validate.h"

/* One open in progress. */
struct opening {
    int dirfd;
    const char *path;
    int flags;
    handle_t name;      /* the path's entry in the shared index, or 0 */
    enum reason reason; /* why it goes to the storage */
    usec_t began;       /* when the real call began */
    bool is_from_store; /* its descriptor came from the fd store, and not from a real call */
    bool is_missing;    /* it is known to fail with ENOENT, so no real call is needed */
    bool is_announced;  /* the helper has had its EVENT_OPEN */
    bool will_draft;    /* and expects a draft (drafting.h) */
    struct file file;   /* the record that the verdict points to */
};

/* Describes an open that is about to be made on the storage without a decision, as freopen's is. */
struct opening opening_undecided(int dirfd, const char *path, int flags);

/* Step 1. It fills in `*opening`. If the flags truncate or create, it also notes that change ahead
 * of the real call. */
struct verdict decide_open(struct opening *opening, int dirfd, const char *path, int flags);

/* Step 2. `opened` is the result of opening the copy's path: a descriptor or a negative errno.
 * Returns 0 if the program may have that descriptor. If it returns a negative errno, the caller
 * must close the descriptor and go on to step 3. */
int opening_take_copy(struct opening *opening, struct file *file, int opened);

/* Step 3. `fd` is the result of the real call: a negative errno, or a descriptor, which may be on a
 * copy afterwards. */
void opening_end(struct opening *opening, int fd);

/* Step 3 alone, for an open that had no decision, such as mkstemp's. Its descriptor stays on the
 * original and gets no slot in the fd table. */
void note_opened(int dirfd, const char *path, int flags, int fd);

/* Enters a descriptor that the process was started with in the fd table, if it is on a copy or on a
 * file that may be cached. `stream` is the stdio stream on it, or NULL. */
void opening_inherit(int fd, FILE *stream);

/* Notes that the descriptor now belongs to a stdio stream, whose reads libc makes out of the
 * wrappers' sight. A stream that `maps` its file, as mode "m" does, is left on the original. */
void opening_attach_stream(int fd, FILE *stream, bool maps);

/* Forgets a descriptor that is about to be closed, or has been. */
void fd_forget(int fd);

/* Replaces `fd` by a descriptor on the whole copy, if that is allowed. Returns whether it has. */
bool put_on_copy(int fd, handle_t name, struct file *file, int flags);
