/* The scope of a run: which files it takes for remote and may cache, and the key that names the
 * copy of each version. */
#pragma once

#include "node/mounts.h"
#include "shm/files.h"

struct scope_rules {
    char *const *dirs; /* --path, free of links */
    size_t dir_count;
    char *const *skips; /* --skip */
    size_t skip_count;
};

/* Writes the rules and the kind of each device to the run, for its libraries, before the job
 * starts. Returns 0, -E2BIG if the directories do not fit, or -ENOENT without /proc. */
int scope_publish(struct run *run, const struct mounts *mounts, struct scope_rules rules);

/* Whether a --skip pattern matches the path. */
bool scope_rules_skip(const struct scope_rules *rules, const char *path);

/* Whether every link that `name` passes through lies in `dir`, and no part of it in /proc. */
bool scope_links_lie_in(struct shm *shm, const char *name, const char *dir);

struct scope;

/* Takes over `mounts`. NULL if memory runs out. */
struct scope *scope_new(struct shm *shm, struct run *run, struct mounts *mounts,
                        struct scope_rules rules);

/* What is needed of the mount that holds a file. Unlike the mount, it outlasts a new table. */
struct volume {
    fs_traits traits;
    uint64_t point_hash; /* of its mount point */
};

/* The volume of a mount, which may be NULL. */
struct volume volume_of(const struct mount *mount);

/* The volume of the file at `path`, which is free of links. Safe in any thread. */
struct volume scope_volume(struct scope *scope, const char *path, uint64_t device);

/* The traits of the known mount that `path` lies in, if it is free of links. Safe in any thread. */
fs_traits scope_traits_at(struct scope *scope, const char *path);

/* Whether the file that `name` leads to, whose real path is `path`, is for this run to cache. If
 * so, `key` names this version's copy. Safe in any thread. */
bool scope_admits(struct scope *scope, const char *name, const char *path,
                  const struct attrs *attrs, struct key *key);
