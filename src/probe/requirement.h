/* What --require asks of a path or of the node. */
#pragma once

#include "probe/results.h"
#include "util/strings.h"

struct requirement {
    const char *text; /* as it was typed */
    bool local;       /* the path must be local; if not, the rest gives a bound on a figure */
    enum figure figure;
    bool below, or_equal;
    double bound;
};

/* Reads "local", "random_read_ms<0.5" or "free_bytes >= 200G". `key` gets the figure's name.
 * Returns 0, -ENOENT if there is no such figure, or -EINVAL. */
int requirement_parse(const char *text, struct requirement *out, char key[static RESULT_NAME]);

/* Adds a sentence to `unmet` for each of the paths, or for the node, that does not meet the
 * requirement. A figure that was not measured meets no bound. */
void requirement_check(const struct requirement *requirement, const struct path_result *paths,
                       size_t count, const struct node_result *node, struct string_list *unmet);
