/* The mounts that this process sees, and which of them are remote. */
#pragma once

#include "sys/traits.h"
#include "util/cleanup.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum mount_kind {
    MOUNT_DISK,    /* a local disk */
    MOUNT_MEMORY,  /* tmpfs and ramfs */
    MOUNT_VIRTUAL, /* proc, sysfs, autofs and the like */
    MOUNT_REMOTE,  /* anything not known to be one of the above */
};

struct mount {
    const char *point, *root, *type, *source; /* unescaped */
    const char *options;                      /* of the file system, as the kernel writes them */
    dev_t device;
    enum mount_kind kind;
    fs_traits traits;
};

/* Whether the mount has a value for an option such as "upperdir", which it then copies. */
bool mount_option(const struct mount *mount, const char *name, char *out, size_t size);

/* Undoes the octal escapes in a field of the kernel's tables of mounts, and returns it. */
const char *mount_unescape(char *field);

/* A mount table. It never changes once it is read, so threads may share it. */
struct mounts;

/* Reads a table in the format of /proc/self/mountinfo, or that very file if `path` is NULL. It
 * never touches the mounts themselves, which may hang. Returns 0 or a negative errno. */
int mounts_read(const char *path, struct mounts **out);
void mounts_free(struct mounts *mounts);
DEFINE_CLEANUP(cleanup_mounts, struct mounts *, mounts_free)
#define AUTO_MOUNTS AUTO(cleanup_mounts)

/* The mounts in the order of the table. */
size_t mounts_count(const struct mounts *mounts);
const struct mount *mounts_at(const struct mounts *mounts, size_t index);

/* The topmost mount that holds `path`, which is absolute and free of links; NULL if none does. */
const struct mount *mounts_find(const struct mounts *mounts, const char *path);

/* As realpath for an absolute `path`, for callers that must not wait for a network. Returns
 * -EREMOTE rather than step onto a remote mount or an automount point, either of which may hang;
 * else 0 or a negative errno. What could not be resolved is left as it was. The root mount is
 * crossed whatever it is, since nothing runs without it. */
int resolve_locally(const struct mounts *mounts, const char *path, char resolved[static PATH_MAX]);
