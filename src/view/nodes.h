/* The results of many nodes, for people. */
#pragma once

#include "cluster/node_results.h"

#include <stdio.h>

/* One table, which for many nodes has only the odd ones and the median. */
void node_results_print(const struct node_results *node_results, FILE *out);

/* One page with a heat map of all. */
void node_results_print_html(const struct node_results *node_results, FILE *out);

/* What both say, in one sentence. */
void node_results_verdict(const struct node_results *node_results, char *out, size_t size);

/* All that is wrong with a node, as sentences. Users' text is raw. */
void node_results_complaint(const struct node_results *node_results, const struct entry *entry,
                            char *out, size_t size);

typedef void remark_printer(void *context, const char *remark);

/* Calls `print` for each group of nodes that was not measured for one reason, or on which a path or
 * the command failed for a reason that all share, and for each figure that has worsened on all. */
void node_results_remarks(const struct node_results *node_results, remark_printer *print,
                          void *context);
