/* Where the trees of `stage --tree` are kept, and when they expire. A tree is a plain directory
 * whose files are hard links to pinned copies. Its own mtime says when the pins end. */
#pragma once

#include "cache/cache.h"
#include "shm/files.h"

#include <time.h>

/* What follows the name of an archive's tree while it is being unpacked. */
#define TREE_DRAFT "-draft"

/* Gives the path for a tree with this fingerprint, which differs after a reboot. It also removes
 * the expired trees, so that they do not pile up. Returns 0 or a negative errno. */
int trees_path(const struct cache *cache, uint64_t fingerprint, char out[static PATH_MAX]);

/* Makes the tree last until `until` at least. Returns 0 or a negative errno. */
int tree_keep(const char *path, time_t until);

/* Whether a copy is a file of an unpacked archive, whose keys start with their tree's fingerprint.
 * Removing it would free nothing, and take the file out of the quota. */
bool trees_hold(const struct cache *cache, struct key key);

/* Removes the trees that have expired, or `all`. Returns how many are left. */
size_t trees_expire(const struct cache *cache, bool all);

/* As rm -rf, also where directories are read-only. */
void remove_tree(int parent, const char *name);
