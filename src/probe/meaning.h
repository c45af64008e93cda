/* What a probe's figures mean, in words. */
#pragma once

#include "probe/results.h"
#include "util/strings.h"

/* What a path answers like: a local disk or a network one. Unknown if no read was timed. */
enum storage_kind measured_kind(const struct path_result *result);

/* A sentence if the label and the measurement disagree, or NULL. */
const char *disagreement(const struct path_result *result);

/* Whether neither the label nor the measurement says "network", and one of them says "local". */
bool is_really_local(const struct path_result *result);

/* The best of the paths for a cache, or NULL. */
const struct path_result *best_cache(const struct path_result *results, size_t count);

/* Adds sentences about the paths and the node. Users' text in them is raw. */
void explain_probe(const struct path_result *results, size_t count, const struct node_result *node,
                   struct string_list *out);
