/* Where an `open` is decided. open, openat, creat and fopen all take these steps:
 *
 *   1. decide_open looks the path up in the shared index. Its verdict names a file only if the
 *      flags merely read, the path is bound to a file with a whole copy, nobody has written or
 *      locked that file, and its check still holds or can be renewed (validate_path in validate.h).
 *   2. With such a verdict the wrapper opens the copy, and opening_take_copy enters the descriptor
 *      in the fd table. The storage has not been asked to open anything.
 *   3. Otherwise, or if that fails, the wrapper makes the real call and passes its result to
 *      opening_end. For a remote file that tells the helper, and swaps the descriptor for one on
 *      the copy if the cache turns out to hold it. If not, the descriptor stays on the original,
 *      and each read is decided by itself (read.h).
 *
 * Steps 2 and 3 report the decision and its reason (report.h). Nothing here changes `errno`. */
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
    struct file file;   /* holds the file that the verdict names */
};

/* Describes an open that is about to be made on the storage without a decision, as freopen's is. */
struct opening opening_undecided(int dirfd, const char *path, int flags);

/* Step 1. It fills in `*opening`, and prepares for a real call that truncates or creates. */
struct verdict decide_open(struct opening *opening, int dirfd, const char *path, int flags);

/* Step 2. `opened` is the result of opening the copy's path: a descriptor or a negative errno.
 * Returns 0 if that is now the program's. After a negative errno the caller must close it, and go
 * on to step 3. */
int opening_take_copy(struct opening *opening, struct file *file, int opened);

/* Step 3. `fd` is the result of the real call: a negative errno, or a descriptor, which may be on a
 * copy afterwards. */
void opening_end(struct opening *opening, int fd);

/* The same for an open whose descriptor must stay on the original and get no slot. */
void note_opened(int dirfd, const char *path, int flags, int fd);

/* Takes in a descriptor that the process was started with. `stream` may be NULL. */
void opening_inherit(int fd, FILE *stream);

/* Notes that the descriptor now belongs to a stdio stream, whose reads libc makes out of the
 * wrappers' sight. A stream that `maps` its file, as mode "m" does, is left on the original. */
void opening_attach_stream(int fd, FILE *stream, bool maps);

/* Forgets a descriptor that is about to be closed, or has been. */
void fd_forget(int fd);
