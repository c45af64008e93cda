/* For a descriptor that must go back in a process that has no other to spare. */
#pragma once

#include "preload/table.h"

/* Closes the descriptor, and opens the original in its place. That is safe only where no other
 * thread can take the number in between. Returns 0 or a negative errno. */
int go_back_in_place(struct slot *slot, int fd, int flags);

/* Reads from the original in a short-lived child, which has descriptors of its own. Returns the
 * count or a negative errno. */
long original_read_apart(const struct slot *slot, int fd, void *buffer, size_t size,
                         uint64_t offset);
