/* Where spools are, for a command that was not given their cache: STATE/output-v1/NODE/ID is a
 * link to one. They only guide, so failures are passed over. `state` may be NULL. */
#pragma once

#include "writeback/spool.h"

void signpost_set(const char *state, const struct spool *spool);

/* `path` is the spool's. */
void signpost_remove(const char *state, const char *path);

/* Adds the paths that this node's signposts lead to, and that `found` lacks. */
void signposts_list(const char *state, struct string_list *found);

/* Adds the names of the other nodes that have any. */
void signposts_other_nodes(const char *state, struct string_list *nodes);
