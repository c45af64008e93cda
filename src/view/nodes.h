/* The results of `hither nodes` as text and as a web page, and the sentences that both use. */
#pragma once

#include "cluster/node_results.h"

#include <stdio.h>

/* Prints one table, which for many nodes has only the outliers and the median. */
void node_results_print(const struct node_results *results, FILE *out);

/* Writes one page with a heat map of all nodes. */
void node_results_print_html(const struct node_results *results, FILE *out);

/* The overall result, in one sentence. Users' text is raw. */
void node_results_verdict(const struct node_results *results, char *out, size_t size);

/* All that is wrong with a node, as sentences. Users' text is raw. */
void node_results_describe(const struct node_results *results, const struct entry *entry, char *out,
                           size_t size);

/* Adds a remark for each group of nodes that was not measured for one reason, for each path or
 * command that failed on all nodes, and on the figures that have worsened on all. */
void node_results_remarks(const struct node_results *results, struct string_list *out);

/* The "--exclude=..." that leaves out the outliers, as a shell would take it. The caller frees it.
 * NULL if there are none. */
char *node_results_exclusion(const struct node_results *results);
