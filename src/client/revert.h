/* Reverting to the origin: replacing a descriptor on a copy by one on the original, with the same
 * number, flags and offset. That is done when the copy is out of date, and before any call that
 * would act on the copy itself or show that it is one. */
#pragma once

#include "client/fd_table.h"

/* Reverts `fd` and its duplicates, if it is on a copy or on a pending file (pending_fds.h).
 * `reason` is for the report; with REASON_NONE it is taken from the state of the file. Returns 0 or
 * a negative errno. */
int revert_for(int fd, enum reason reason);

static inline int revert_to_origin(int fd)
{
    return revert_for(fd, REASON_NONE);
}

/* Why a descriptor or a map on this file's copy is given up, as far as the file's state shows. */
enum reason revert_reason(const struct file *file);

/* Reverts all descriptors on copies of an inode. */
void revert_inode(struct inode_id id);

/* The same for an inode that has been marked so that no more of its copy is handed out. Once this
 * returns, the process has no descriptor or map on that copy, and the library will close no
 * descriptor on the original. */
void revert_permanently(struct inode_id id);

/* Notes that the thread has been given `fd` on a copy. Each such descriptor must be reverted before
 * a fork, at the price of an open. To keep forks cheap, a thread that holds many reverts the oldest
 * now. */
void limit_copies_held(int fd);

enum revert_scope {
    REVERT_ALL,
    /* Before a fork, after which two processes share offsets that a revert in one would split.
     * Streams that other threads opened are left out: those threads may be reading them, and they
     * do not exist in the child. */
    REVERT_SHAREABLE,
    REVERT_INHERITABLE, /* the descriptors that an exec keeps */
};

/* Reverts every descriptor in `scope`. */
void revert_all(enum revert_scope scope, enum reason reason);

/* Reverts all descriptors if `path` may lead through one, as /proc/self/fd/3 does. It is to be
 * called with any path that a real call is about to get. */
void revert_if_named(const char *path);

/* Makes a descriptor fit to be read, by reverting it if its copy no longer stands in for the
 * original. If the original cannot be opened any more, the descriptor stays on the copy, and this
 * fails only if the original is known to have been written. Returns 0 or a negative errno. */
int keep_current(struct slot *slot, int fd);

/* The same before a read through stdio. If it fails, the stream's error flag and `errno` are set as
 * the program expects of a failed read. */
int keep_stream_current(struct slot *slot, FILE *stream);

/* To be called after a read through stdio that began with no error. Returns whether to read again:
 * the copy has failed or ended too soon, and the stream has been reverted and its state cleared. */
bool stream_recover(FILE *stream);
