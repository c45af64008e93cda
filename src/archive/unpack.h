/* Unpacks an archive as a plain, read-only tree in the cache. */
#pragma once

#include "archive/members.h"
#include "fetch/engine.h"

/* The caller sets the fields up to `context`, and zeroes the rest. */
struct unpacking {
    const struct engine_plan *plan; /* of the cache */
    uint64_t rate;                  /* the most bytes to read a second, or 0 */
    time_t until;                   /* the tree is pinned until then */
    bool only_look;                 /* find out whether it is there, and unpack nothing */
    bool (*is_stopped)(void);       /* true stops the work with -EINTR */
    void (*progress)(void *context, uint64_t read);
    void *context;

    usec_t began;
    struct quota *quota;
    struct found file;
    struct members members;
    uint64_t salt; /* a tree that was made with another is not used */

    char tree[PATH_MAX];
    bool was_there;
    uint64_t files, bytes;
    char member[PATH_MAX], detail[256]; /* after a failure, where they are known */
};

/* Looks at the archive. Call unpack_close even if it fails. */
int unpack_open(struct unpacking *unpacking, const char *path);
void unpack_close(struct unpacking *unpacking);

/* Finds or makes the tree. One process unpacks an archive, and others wait for its tree. Nothing is
 * left behind after a failure. */
int unpack_tree(struct unpacking *unpacking);
