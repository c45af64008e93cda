/* Finds the outliers: nodes that are much worse than their peers, than they were on an earlier
 * day, or than their hardware should be. A node's peers are those that should give the same figure,
 * as all of one CPU model do. */
#pragma once

#include "cluster/node_results.h"

/* Sets the columns, and each entry's slowness and outliers. `earlier` may be NULL. Returns 0 or
 * -ENOMEM. */
int outliers_find(struct node_results *results, const struct node_results *earlier);

/* The names of the nodes that are outliers, as a list with ranges, which the caller frees. */
char *outliers_hostlist(const struct node_results *results);

/* Whether a node was measured and is an outlier in anything, or in one column. */
bool entry_is_outlier(const struct entry *entry);
bool entry_is_outlier_in(const struct entry *entry, size_t column);

/* The logarithm of how many times worse than usual it is, and infinite for a failure. */
double outlier_severity(const struct outlier *outlier);

/* An outlier in words, such as "/data: 4 KiB read 20 ms, against 2.1 ms". Users' text is raw. */
void outlier_describe(const struct node_results *results, const struct entry *entry,
                      const struct outlier *outlier, char *out, size_t size);

/* Whether `value` is so much worse than `usual` that it counts, for the column's figure. */
bool column_is_worse(const struct column *column, double value, double usual);

/* The label of a column, without its path. */
const char *column_label(const struct column *column);
