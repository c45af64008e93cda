/* Getting at an original in a process that has no descriptor to spare. */
#pragma once

#include "client/fd_table.h"

#include <sys/resource.h>

/* Lends the process what its hard limit allows, if that is more. The old limit is left in `*old`.
 */
bool limit_lift(struct rlimit *old);
void limit_restore(const struct rlimit *old);

/* Closes the descriptor, and opens the original in its place. That is safe only where no other
 * thread can take the number in between. Returns 0 or a negative errno. */
int revert_in_place(struct slot *slot, int fd, int flags);

/* Reads from the original in a short-lived child, which has descriptors of its own. Returns the
 * count or a negative errno. */
long original_read_apart(const struct slot *slot, int fd, void *buffer, size_t size,
                         uint64_t offset);
