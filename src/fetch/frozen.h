/* The engine's part in frozen directories (see shm/frozen.h): it turns the checks that it makes
 * into records, which spare later runs those checks. All functions are safe in any thread. */
#pragma once

#include "cache/cache.h"
#include "shm/frozen.h"

/* Binds a name from its directory's table. Returns whether nothing is left to check or fetch. */
bool frozen_spares_check(struct cache *cache, handle_t name, bool attrs_only);

/* Whether a table says that the copy named `key` is of the file at `path`, which is free of links.
 * Where attributes cannot identify a version, that is what lets a copy outlive its run. */
bool frozen_vouches(struct cache *cache, const char *path, struct key key);

/* Takes the result of a check, before it is bound. If --frozen covers the name, the binding becomes
 * NAME_FROZEN and gets a record. */
void frozen_keep(struct cache *cache, handle_t name, struct binding *binding);

/* Brings a name's record up to date once its copy is whole. */
void frozen_keep_whole(struct cache *cache, handle_t name);

/* Records that `link`, a path through symbolic links, leads to the file of a name. */
void frozen_keep_link(struct cache *cache, handle_t name, const char *link);
