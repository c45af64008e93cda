/* What one host finds at a path of a job's data, in a form that is small enough to send, and that
 * shows whether another host finds the same files there. */
#pragma once

#include "node/mounts.h"
#include "sys/attrs.h"
#include "sys/clock.h"
#include "sys/path.h"
#include "util/strings.h"

#include <errno.h>
#include <jansson.h>

enum { DIGEST_MARKS = 32, DIGEST_SAMPLE = 32 };

/* A summary of the names, sizes and mtimes of some files, which are taken in the order of
 * stage/gather.h. Times are in whole seconds. A file is settled if its mtime is before a time that
 * is the same for all hosts. */
struct digest {
    uint64_t count, all; /* the number of files, and the sum of their hashes */
    uint64_t untimed;    /* the same sum without their mtimes */
    uint64_t settled;    /* the sum for those that are settled */
    /* That sum after 1, 2, 4... files, to compare listings that were cut short. */
    uint64_t marks[DIGEST_MARKS];
    size_t mark_count;
    uint64_t sample[DIGEST_SAMPLE]; /* the hashes of the first files */
    uint64_t untouched;             /* a bit for each of those whose ctime is settled too */
    int64_t newest, changed;        /* the latest mtime and ctime of a file or directory */
    uint64_t place; /* is equal for two digests only if they are of the very same files; or 0 */
    uint64_t disk;  /* for a mount: the place of its server's files, if known; is not sent */
    bool is_own;    /* the files are on the host's own disk */
};

struct data_view {
    int error;         /* a negative errno if the path cannot be reached */
    bool is_partial;   /* there was no time to list all of it */
    bool is_read_only; /* its mount is */
    int64_t mtime;     /* of the path itself */
    /* A link below the path may lead somewhere on one host only. So `direct` has the links
     * themselves beside the other files, and `linked` has what they lead to. */
    struct digest direct, linked;
    uint64_t broken_links;
    uint64_t unreadable; /* among the first files that are not readable to all */
    uint64_t files, bytes;
    uint64_t owned, cached;    /* bytes on the host's own disk, and in its cache */
    char real[SHORT_PATH_MAX]; /* the path free of links, or "" if that is too long; is not sent */
};

/* Whether there may be files at the path that the host cannot see, as when its mount has died. */
static inline bool data_view_is_broken(const struct data_view *view)
{
    return view->error && view->error != -ENOENT && view->error != -ENOTDIR;
}

/* The `place` of a file or directory, and whether it is on this host's own disk. */
uint64_t data_place(const struct mounts *mounts, const char *real, struct inode_id id,
                    bool *is_own);

/* The time before which files count as settled, in seconds, for views that are taken now. */
int64_t data_view_settled_before(void);

/* A view of each path, in an array that the caller frees; or NULL if memory runs out. It takes a
 * bounded time even if a mount hangs. `manifest` is that of this host's cache, or NULL. */
struct data_view *data_views_take(const struct string_list *paths, int64_t settled_before,
                                  const json_t *manifest);

json_t *data_view_json(const struct data_view *view);
void data_view_parse(const json_t *json, struct data_view *out);
