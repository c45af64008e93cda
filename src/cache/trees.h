/* Where plain trees of copies are kept, and when they go: DIR/hither-v1/trees/NAME. A tree's files
 * are hard links to pinned copies, and its own mtime says when the pins end. */
#pragma once

#include "cache/cache.h"
#include "shm/files.h"

#include <time.h>

/* What follows the name of an archive's tree while it is being unpacked. */
#define TREE_DRAFT "-draft"

/* The directory of a tree with this fingerprint. One from before a reboot has another name. */
int trees_path(const struct cache *cache, uint64_t fingerprint, char out[static PATH_MAX]);

/* Makes it last until `until` at least. */
int tree_keep(const char *path, time_t until);

/* Whether a copy is a file of an unpacked archive, whose keys start with their tree's fingerprint.
 * Removing it would free nothing, and take the file out of the quota. */
bool trees_hold(const struct cache *cache, struct key key);

/* Removes those whose time is over, or `all`. Returns how many are left. */
size_t trees_expire(const struct cache *cache, bool all);

/* As rm -rf, also where directories are read-only. */
void remove_tree(int parent, const char *name);
