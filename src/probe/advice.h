/* What a probe's figures mean: whether a path is really local, and what to do about it. */
#pragma once

#include "probe/results.h"
#include "util/strings.h"

/* Whether a path answers like a local disk or like a network one. It is STORAGE_UNKNOWN if no read
 * was timed. */
enum storage_kind measured_kind(const struct path_result *result);

/* A warning if the devices under the path suggest one kind and the measurement another, or NULL. */
const char *disagreement(const struct path_result *result);

/* Whether neither the devices nor the measurement say "network", and one of them says "local". */
bool is_really_local(const struct path_result *result);

/* The best of the paths for a cache, or NULL. */
const struct path_result *best_cache(const struct path_result *results, size_t count);

/* Adds sentences about the paths and the node. Users' text in them is raw. */
void explain_probe(const struct path_result *results, size_t count, const struct node_result *node,
                   struct string_list *out);

/* The worst that a figure should be on healthy hardware of this kind, or NAN if that is not known.
 */
double expected_of_path(const struct path_result *result, enum figure figure);
double expected_of_node(const struct node_result *result, enum figure figure);
