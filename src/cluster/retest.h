/* Measures outliers again before they are reported. Shared storage has busy spells, and so has the
 * host under virtual machines. So a node stays an outlier only if it is slow three times, and a
 * healthy node is measured beside it as a control: a slowdown that both see does not count. */
#pragma once

#include "cluster/node_results.h"

/* What one request measures: the command, the node, or from 0 on the path of that number. */
enum { SUBJECT_JOB = -2, SUBJECT_NODE = NO_PATH };

struct retest;

/* NULL if memory runs out. */
struct retest *retest_new(struct node_results *results);
void retest_free(struct retest *retest);

/* Plans the next round, after outliers_find. Returns which nodes take part in it, or NULL if every
 * outlier has been measured often enough. */
const bool *retest_plan(struct retest *retest);

/* Whether the round is to measure `subject` on a node. */
bool retest_asks(const struct retest *retest, size_t node, int subject);

/* Notes that a node's entry has new figures for `subject`, and keeps the better of each and its
 * `old` one. For the command the caller does that, and `old` is not read. */
void retest_measured(struct retest *retest, size_t node, int subject, const double *old);

/* Ends the round: sets the outliers' corrected figures, which the next outliers_find allows for. */
void retest_conclude(struct retest *retest);
