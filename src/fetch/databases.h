/* Databases, whose bytes may be at rest and yet not safe to read from a copy. */
#pragma once

#include "fetch/sources.h"

/* The FILE_DATABASE, FILE_COMMITTED and FILE_GUARDED flags of a source whose copy is filled. They
 * hold for its record's version if that is confirmed afterwards. */
uint32_t database_flags(struct cache *cache, struct source *source);
