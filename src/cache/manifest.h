/* A node's manifest: a summary of what its cache holds, kept in the state directory that all nodes
 * share. It only guides where jobs go, so one that is stale, damaged or of another format costs
 * speed and nothing else. `hither cache note` prints it. */
#pragma once

#include "cache/catalog.h"

#include <jansson.h>

enum {
    NODE_NAME_SIZE = 256,
    MANIFEST_MOST_CATALOG = 8 * MIB, /* a longer catalog would hold up the end of a run */
};

/* Slurm's name for this node, or else its host name up to the first dot. */
void node_own_name(char out[static NODE_NAME_SIZE]);

/* {"node": NAME, "time": SECONDS, "held": [[PATH, BYTES], ...]}. A path is a file's if there are
 * few, and otherwise that of a directory, with a slash at its end. */
json_t *manifest_compose(const struct catalog *catalog);

/* Saves a manifest under the name of its own node. Returns 0 or a negative errno. */
int manifest_save(const char *state, const json_t *manifest);

/* Composes and saves this node's manifest, unless the catalog is longer than `most` bytes. */
void manifest_renew(struct cache *cache, const char *state, uint64_t most);

/* An array of all the manifests that can be read. */
json_t *manifests_load(const char *state);
