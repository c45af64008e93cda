/* Finds the directory and the mount that a path of another process lies in. That process may be in
 * a container, with mounts of its own. Nothing here waits for a network. */
#pragma once

#include "node/mounts.h"
#include "why/record.h"

/* A cache of the mount tables of a few namespaces. */
struct mount_tables;

/* Returns an empty cache, or NULL if memory runs out. */
struct mount_tables *mount_tables_create(void);
void mount_tables_free(struct mount_tables *tables);

/* The mount that holds `path`, which is absolute and free of links, or NULL. It is valid until the
 * next call. */
const struct mount *locate_mount(struct mount_tables *tables, pid_t pid, const char *path);

/* Whether `path`, which may hold links, is on storage, as /proc and /dev are not. If so, `out`
 * describes its directory, or the path itself if it `is_dir`. */
bool locate_path(struct mount_tables *tables, pid_t pid, const char *path, bool is_dir,
                 struct location *out);
