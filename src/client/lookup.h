/* Where stat, access and their kin are decided.
 *
 * Only regular files at rest are answered from the shared index. A directory, or a name that is not
 * there, always goes to the storage, so that new entries show at once. Nothing here changes
 * `errno`. */
#pragma once

#include "client/validate.h"

#include <fcntl.h>

/* One call of the family. The wrapper sets the first four fields, and zeroes the rest. */
struct lookup {
    int dirfd;
    const char *path;
    int flags;       /* as for fstatat */
    bool answerable; /* it asks for nothing that the shared index does not hold */

    handle_t name;              /* the path's entry in the shared index, or 0 */
    enum reason reason;         /* why it goes to the storage */
    usec_t began;               /* when the real call began */
    const struct attrs *answer; /* what to return, if not what the real call gives */
    struct file file;           /* holds that answer */
};

static inline bool lookup_is_of_fd(const struct lookup *lookup)
{
    return (!lookup->path || !*lookup->path) && lookup->flags & AT_EMPTY_PATH;
}

/* Decides a lookup by path, which `needs` what enum need names, and reports it if it is served. */
struct verdict decide_lookup(struct lookup *lookup, unsigned needs);

/* To be called before a real stat, or a real access with this `mode`. That call is not needed if
 * this sets the answer, or fails with a negative errno. */
int lookup_begin_stat(struct lookup *lookup);
int lookup_begin_access(struct lookup *lookup, int mode);

/* After a real stat that gave `seen`. It sets the answer if the call was made on a copy. */
void lookup_end(struct lookup *lookup, const struct attrs *seen);

/* After a real call that gave no attributes, or too few. `status` is 0 or a negative errno. */
void lookup_end_without_attrs(const struct lookup *lookup, int status);

/* After a real stat that failed with the negative errno `status`: whether it was made on a copy
 * whose disk may be at fault, and can be made again now that the descriptor is on the original. */
bool lookup_may_repeat(const struct lookup *lookup, int status);
