/* Finds the directory and the mount that a path of another process lies in. That process may be in
 * a container, with mounts of its own. Nothing here waits for a network. */
#pragma once

#include "node/mounts.h"
#include "sys/clock.h"
#include "why/record.h"

enum { NAMESPACES = 4, NAMESPACE_NAME = 32 };

struct mount_table {
    char name[NAMESPACE_NAME]; /* of its namespace */
    bool is_own;               /* that is the namespace of this process */
    struct mounts *mounts;
    usec_t read_at;
};

/* A cache of the mount tables of a few namespaces. Starts as all zeros. */
struct mount_tables {
    struct mount_table each[NAMESPACES];
    char own[NAMESPACE_NAME]; /* the name of this process's namespace, once it is known */
};

/* Frees the tables that it holds. */
void mount_tables_free(struct mount_tables *tables);

/* The mount that holds `path`, which is absolute and free of links, or NULL. It is valid until the
 * next call. */
const struct mount *locate_mount(struct mount_tables *tables, pid_t pid, const char *path);

/* Whether `path`, which may hold links, is on storage, as /proc and /dev are not. If so, `out`
 * describes its directory, or the path itself if it `is_dir`. */
bool locate_path(struct mount_tables *tables, pid_t pid, const char *path, bool is_dir,
                 struct location *out);

/* Whether the device is that of a remote mount, in any of the namespaces that were looked at. */
bool is_remote_device(const struct mount_tables *tables, uint64_t device);
