/* Measuring suspects again. A node is accused only of what it has done three times, and not of what
 * befell a healthy node at the same moment: shared storage has busy spells, and so has the host
 * under virtual machines. */
#pragma once

#include "cluster/node_results.h"

/* What one request measures: the node, its command, or the path of this number. */
enum { SUBJECT_JOB = -2, SUBJECT_NODE = NO_PATH };

struct retrial;

/* NULL if memory runs out. */
struct retrial *retrial_new(struct node_results *node_results);
void retrial_free(struct retrial *retrial);

/* Chooses what to measure next, in a census that has just been judged. Returns which nodes take
 * part, or NULL if no accusation is left to try. */
const bool *retrial_plan(struct retrial *retrial);

bool retrial_asks(const struct retrial *retrial, size_t node, int subject);

/* The entry has new figures of `subject`, and `old` are those before. The better of each stays. Of
 * a command the caller sees to that, and `old` is not read. */
void retrial_measured(struct retrial *retrial, size_t node, int subject, const double *old);

/* Sets each suspect's corrected figures, which node_results_judge takes as its excuse. */
void retrial_conclude(struct retrial *retrial);
