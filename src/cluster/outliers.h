/* Finding the nodes that are much worse than their like, or than they were. */
#pragma once

#include "cluster/node_results.h"

/* Sets the columns, and each entry's slowness and oddities. `earlier` may be NULL. False if memory
 * runs out. */
bool node_results_judge(struct node_results *node_results, const struct node_results *earlier);

/* Whether `value` is so much worse than `usual` that it counts, for the column's figure. */
bool column_is_worse(const struct column *column, double value, double usual);

/* One oddity in words, such as "/data: 4 KiB read 20 ms, against 2.1 ms". Users' text is raw. */
void outlier_describe(const struct node_results *node_results, const struct entry *entry,
                      const struct outlier *outlier, char *out, size_t size);

/* The label of a column, without its path. */
const char *column_label(const struct column *column);
