/* The files under some paths, found with many requests in flight. */
#pragma once

#include "sys/attrs.h"
#include "util/strings.h"

struct found {
    char *path;    /* its root's real path, and the names from there */
    char *real;    /* free of links; NULL if that is `path` */
    size_t parent; /* SIZE_MAX for a root */
    struct inode_id id;
    uint64_t size;
    struct stamp mtime, ctime;
    uint32_t mode; /* 0 if it is left out */
    int error;     /* a negative errno */
};

/* Set the first fields, and leave the rest zero. */
struct gathering {
    const struct string_list *includes, *excludes; /* globs; may be NULL */
    double deadline;                               /* by clock_now, or 0 */
    void (*progress)(void *context, size_t count); /* called in the caller's thread; may be NULL */
    void *context;
    bool keeps_links;        /* below a root they are not followed, and special files count too */
    _Atomic bool is_stopped; /* as by the deadline; for `progress` to set */

    struct found *items; /* the roots as given, and then each level by directory and name */
    size_t count, capacity;
    uint64_t files, bytes;
    bool is_cut_short; /* by the deadline, or `is_stopped` */
};

/* False if memory runs out. */
bool gather(struct gathering *gathering, const struct string_list *roots);
bool gather_one(struct gathering *gathering, const char *root);
void gathering_free(struct gathering *gathering);

static inline const char *found_real(const struct found *found)
{
    return found->real ? found->real : found->path;
}

/* The path of an item that is not the root, from the only root. */
const char *found_below_root(const struct gathering *gathering, const struct found *found);

/* Whether a file that has `attrs` now is still as it was found. */
bool found_is_version(const struct found *found, const struct attrs *attrs);

static inline bool found_is_file(const struct found *found)
{
    return S_ISREG(found->mode);
}
