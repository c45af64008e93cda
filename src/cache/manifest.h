/* A node's manifest: a summary of what its cache holds, kept in the state directory that all nodes
 * share. It only guides where jobs go, so one that is stale, damaged or of another format costs
 * speed and nothing else. `hither cache note` prints it. */
#pragma once

#include "cache/catalog.h"

#include <jansson.h>

enum {
    NODE_NAME_SIZE = 256,
    MANIFEST_MOST_CATALOG = 8 * MIB, /* a longer catalog would hold up the end of a run */
    MANIFEST_THREADS = 32,           /* each file of the state directory costs round trips */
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

typedef void manifest_visitor(void *context, const json_t *manifest);

/* Calls `visit` for each manifest that can be read, from several threads and in no order. A
 * manifest lasts only for that call, so memory does not grow with the number of nodes. */
void manifests_visit(const char *state, manifest_visitor *visit, void *context);
