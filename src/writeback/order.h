/* Which pending changes may tell a reader of each other, and so must appear in their order.
 *
 * Any may, with two exceptions. Both rest on names that are *alike*: they differ only in numbers or
 * single letters, as those of an array's chunks and a plate's wells do.
 *
 * - Changes whose whole paths are alike are no markers for each other, unless only one is empty.
 * - Two processes that work below alike directories know nothing of each other's changes for as
 *   long as there is no contact within the run (client/announcements.h). A plain run could have
 *   interleaved those changes in any way. */
#pragma once

#include "writeback/backlog.h"

/* A hash that is the same for changes of the first kind. It is never 0. */
uint64_t likeness_of(const struct pending *change);

/* Where one or more changes of a process come from. */
struct origin {
    pid_t process;
    uint64_t era;    /* that all of them have, or 0 */
    const char *dir; /* its first `length` bytes name a directory above all of them */
    size_t length;
};

struct origin origin_of(const struct pending *change);

/* The origin of the changes of both, which must be of one process. */
struct origin origins_join(struct origin a, struct origin b);

/* Whether the changes of the one and those of the other are of the second kind. */
bool origins_are_apart(struct origin a, struct origin b);

/* Whether nothing has been queued behind a change that could depend on it. */
bool pending_is_last(const struct pending *pending);

/* Whether, besides, nothing has been queued behind a file that new bytes in it could tell of. */
bool pending_may_grow(const struct pending *file);
