/* Opening the original of a copy that this process holds. The original may have been renamed since
 * the copy was handed out, and the process may have no descriptor to spare. */
#pragma once

#include "client/fd_table.h"

#include <sys/resource.h>

/* Opens the original of `file` wherever it is now: under `name` (which may be 0), under its own
 * `path`, where the moves from `first_move` on took it, or elsewhere in its directory. Returns a
 * descriptor or a negative errno, which is -ENOENT if it cannot be found. */
int original_open(const struct file *file, const char *path, handle_t name, uint32_t first_move,
                  int flags);

/* The same for the file that a descriptor on a copy holds. */
int original_open_held(const struct slot *slot, const struct file *file, int flags);

/* Gets the attributes of that original through its path, for a descriptor that cannot be reverted.
 * Returns 0 or a negative errno. */
int original_attrs(const struct slot *slot, struct attrs *out);

/* Raises the soft limit on descriptors to the hard one, and leaves the old limit in `*old`. Returns
 * 0 or a negative errno, which is -EMFILE if the two were equal. */
int fd_limit_lift(struct rlimit *old);

/* Puts that old limit back. */
void fd_limit_restore(const struct rlimit *old);

/* Whether an open could return this number. */
bool fd_is_below_limit(int fd);

/* Reads from the original of `fd` in a short-lived child, which has descriptors of its own. Returns
 * the count or a negative errno. */
long original_read_in_child(const struct slot *slot, int fd, void *buffer, size_t size,
                            uint64_t offset);
