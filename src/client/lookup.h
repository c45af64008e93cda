/* Where stat, access and their kin are decided.
 *
 * The shared index answers for files, directories and links that have been unchanged for long
 * enough to be cached, and missing.h for names that are not there. Nothing here changes `errno`. */
#pragma once

#include "client/validate.h"

#include <fcntl.h>

/* One call of the family. The wrapper sets the first four fields, and zeroes the rest. */
struct lookup {
    int dirfd;
    const char *path;
    int flags;       /* as for fstatat */
    bool answerable; /* the shared index holds all that the call asks for */

    handle_t name;              /* the path's entry in the shared index, or 0 */
    enum reason reason;         /* why it goes to the storage */
    usec_t began;               /* when the real call began */
    const struct attrs *answer; /* what to return, if not what the real call gives */
    struct file file;           /* the record that `answer` points into */
};

/* Whether the call is about `dirfd` itself, as fstat is. */
static inline bool lookup_is_of_fd(const struct lookup *lookup)
{
    return (!lookup->path || !*lookup->path) && lookup->flags & AT_EMPTY_PATH;
}

/* Decides a lookup by path. `needs` has flags of enum need. If the shared index can answer, this
 * sets `answer` and reports the call as served. */
struct verdict decide_lookup(struct lookup *lookup, unsigned needs);

/* To be called before a real stat, or a real access with this `mode`. The wrapper skips the real
 * call if these set `answer`, or return a negative errno for the program to get. */
int lookup_begin_stat(struct lookup *lookup);
int lookup_begin_access(struct lookup *lookup, int mode);

/* To be called after a real stat that gave `seen`. If those are the attributes of a copy, it sets
 * `answer` to the original's. */
void lookup_end(struct lookup *lookup, const struct attrs *seen);

/* To be called after a real call that gave no attributes, or too few. `status` is its result: 0 or
 * a negative errno. */
void lookup_end_without_attrs(const struct lookup *lookup, int status);

/* To be called after a real stat that failed with the negative errno `status`. If the descriptor is
 * on a copy whose disk may be at fault, this reverts it. Returns whether it did, in which case the
 * wrapper repeats the call. */
bool lookup_may_repeat(const struct lookup *lookup, int status);
