/* Gathering: finding the files under some paths, a level at a time and with many requests in
 * flight. */
#pragma once

#include "sys/attrs.h"
#include "sys/clock.h"
#include "util/strings.h"

/* A file or directory. */
struct found {
    char *path;    /* its root's real path, and the names from there */
    char *real;    /* free of links; NULL if that is `path` */
    size_t parent; /* SIZE_MAX for a root */
    struct inode_id id;
    uint64_t size;
    struct file_time mtime, ctime;
    uint32_t mode; /* 0 if it is left out */
    int error;     /* a negative errno */
};

/* Set the first fields, and leave the rest zero. */
struct gathering {
    const struct string_list *includes, *excludes; /* globs; may be NULL */
    usec_t until; /* on time_now; it is cut short then. 0 for never */
    void (*progress)(void *context, size_t count); /* called in the caller's thread; may be NULL */
    void *context;
    bool keeps_links;        /* below a root they are not followed, and special files count too */
    _Atomic bool is_stopped; /* `progress` may set this to cut it short; any thread reads it */

    struct found *items; /* the roots as given, and then each level by directory and name */
    size_t count, capacity;
    uint64_t files, bytes;
    bool is_cut_short; /* by `until` or `is_stopped` */
};

/* Fills in the items. Returns 0 or -ENOMEM; what goes wrong with a path is in its item. */
int gather_paths(struct gathering *gathering, const struct string_list *roots);

/* The same for one root. */
int gather_path(struct gathering *gathering, const char *root);

/* Frees the items. */
void gathering_free(struct gathering *gathering);

/* The item's path, free of links. */
static inline const char *found_real(const struct found *found)
{
    return found->real ? found->real : found->path;
}

/* The path of an item relative to the root, where there is one root and this is not it. */
const char *found_below_root(const struct gathering *gathering, const struct found *found);

/* Whether a file that has `attrs` now is still as it was found. */
bool found_is_version(const struct found *found, const struct attrs *attrs);

static inline bool found_is_file(const struct found *found)
{
    return S_ISREG(found->mode);
}
