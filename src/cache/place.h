/* Choosing where the cache is, and how large it may grow. */
#pragma once

#include "cache/quota.h"
#include "node/mounts.h"
#include "util/strings.h"

/* The most files that a shared index should be made for, in a job that may use `memory` bytes. */
uint32_t place_shm_capacity(uint64_t memory);

/* Opens a cache in the best of this node's scratch directories that can hold one. Returns 0, or why
 * the best of them could not, as cache_open does; -ENOENT if there is none. */
int place_open_default(const struct mounts *mounts, uint32_t capacity, struct cache *out);

/* Adds to `dirs` the directories that place_open_default would try. */
void place_list_defaults(struct string_list *dirs);

/* Makes the private directory `name` in a cache's `dir`, or if that is NULL in the first default
 * that takes it, whether or not a cache can be used there. Returns 0, or an error as cache_open
 * does. */
int place_beside_cache(const char *dir, const char *name, char out[static PATH_MAX]);

/* The limits for a user who gives none. A cache in RAM stays small, because it counts against the
 * job, which may take memory faster than the cache can give it back.
 * `space` must outlast the result. */
struct cache_limits place_default_limits(const struct space *space, uint64_t memory);

/* What a new cache in `dir`, or if that is NULL in the first default, could hold now. `size` and
 * `reserve` replace the default limits unless they are UINT64_MAX. It makes nothing. */
uint64_t place_expected_room(const char *dir, uint64_t size, uint64_t reserve, uint64_t memory);
