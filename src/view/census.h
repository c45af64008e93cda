/* The results of many nodes, for people. */
#pragma once

#include "cluster/census.h"

#include <stdio.h>

/* One table, which for many nodes has only the odd ones and the median. */
void census_print(const struct census *census, FILE *out);

/* One page with a heat map of all. */
void census_print_html(const struct census *census, FILE *out);

/* What both say, in one sentence. */
void census_verdict(const struct census *census, char *out, size_t size);

/* All that is wrong with a node, as sentences. Users' text is raw. */
void census_complaint(const struct census *census, const struct entry *entry, char *out,
                      size_t size);

typedef void remark_printer(void *context, const char *remark);

/* Calls `print` for each group of nodes that was not measured for one reason, or on which a path or
 * the command failed for a reason that all share, and for each figure that has worsened on all. */
void census_remarks(const struct census *census, remark_printer *print, void *context);
