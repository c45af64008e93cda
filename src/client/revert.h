/* Going back: replacing a descriptor on a copy by one on the original, at the same offset. */
#pragma once

#include "client/fd_table.h"

/* Opens the original of `file` wherever it is now: under `name` (may be 0), under its own path,
 * where the moves from `first_move` on took it, or elsewhere in its directory. Returns a descriptor
 * or a negative errno, which is -ENOENT if it cannot be found. */
int original_open(const struct file *file, uint32_t name, uint32_t first_move, int flags);

/* Takes `fd` and its duplicates back, if it is on a copy. Returns 0 or a negative errno. */
int revert_to_origin(int fd);

void revert_inode(struct inode_id id);

/* For an inode that has been marked so that no more of its copy is handed out. Once this returns,
 * the library has no descriptor or map on that copy, and will close none on the original. */
void revert_for_good(struct inode_id id);

/* The thread has been given `fd` on a copy. Each such descriptor must go back before a fork, at the
 * price of an open. So that a fork stays cheap, a thread that holds many sends the oldest back now.
 */
void limit_copies_held(int fd);

enum leaving {
    LEAVING_ALL,
    /* Before a fork, which shares offsets that a later swap in one process would split. Streams
     * that other threads may be reading are spared, as the child has no business with them. */
    LEAVING_SHAREABLE,
    LEAVING_INHERITABLE, /* what an exec keeps */
};

void revert_all(enum leaving which);

/* To be called with any path that a real call is about to get. */
void revert_if_named(const char *path);

/* For a descriptor with no way back: the original's attributes, if it can still be looked at. */
bool stranded_attrs(const struct slot *slot, struct attrs *out);

/* Makes a descriptor on a copy fit to be read: it goes back if the copy no longer stands in for the
 * original. If that cannot be opened any more it stays, unless the original is known to have been
 * written. Returns 0 or a negative errno. */
int keep_current(struct slot *slot, int fd);

/* The same before a read through stdio. If false, the stream and `errno` hold the error. */
bool keep_stream_current(struct slot *slot, FILE *stream);

/* After a read through stdio that began with no error: if the copy failed it, or ended too soon,
 * goes back and clears the stream's state, so that the read can be made again. */
bool stream_recover(FILE *stream);
