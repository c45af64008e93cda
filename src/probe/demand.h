/* What --require asks of a path or of the node. */
#pragma once

#include "probe/results.h"

struct demand {
    bool local; /* or else a bound: */
    enum figure figure;
    bool below, or_equal;
    double bound;
};

/* Reads "local", "random_read_ms<0.5" or "free_bytes >= 200G". Returns 0, -ENOENT for a figure that
 * is not known, whose name `key` then has, or -EINVAL. */
int demand_parse(const char *text, struct demand *out, char key[static RESULT_NAME]);

bool demand_is_on_node(const struct demand *demand);

/* A figure that was not measured meets no bound. */
bool demand_bound_holds(const struct demand *demand, const double figures[static FIG_COUNT]);
