/* Following the symbolic links in a path one component at a time. Unlike realpath, this lets the
 * caller see each step before it is taken, and stop short of a mount that may hang. */
#pragma once

#include <limits.h>

enum link_step {
    STEP_ENTER,  /* `path` is about to be looked at */
    STEP_FOLLOW, /* `path` is a link, which is about to be followed */
    STEP_UP,     /* ".." is about to leave `path` */
};

/* A visitor's answer to STEP_ENTER: do not look at this component, but leave it to the kernel. */
enum { STEP_SKIP = 1 };

/* `rest` is the text that follows `path`. Returns 0 to go on, STEP_SKIP, or a negative errno, which
 * ends the walk. */
typedef int link_visitor(void *context, enum link_step step, const char *path, const char *rest);

/* Resolves the links, "." and ".." in `path`. A relative path stays relative until a link leads to
 * the root. Returns 0, the visitor's error, or a negative errno such as -ELOOP or -ENOENT. After a
 * failure `resolved` has the part that was resolved, followed by the rest as it was. */
int walk_links(const char *path, link_visitor *visit, void *context,
               char resolved[static PATH_MAX]);
