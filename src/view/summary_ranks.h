/* One summary for a job whose ranks were served on several nodes. */
#pragma once

#include "view/summary.h"
#include "why/record.h"
#include "writeback/status.h"

#include <limits.h>

/* What the supervisor on one node has to say. It reaches the head as these very bytes, since both
 * are the same program. The pointers in the summary are of no use there. */
struct node_summary {
    uint64_t seal;
    struct summary summary;
    struct tally written;    /* with --write-back */
    char messages[PIPE_BUF]; /* lines as `say` prints them */
};

/* Sets the seal, by which the head knows that the bytes are whole and of its own version. */
void node_summary_seal(struct node_summary *node);

/* Whether these bytes are such a summary. */
bool node_summary_load(const char *bytes, size_t size, struct node_summary *out);

enum { RANKS_MESSAGES = 6 };

/* The sum of the nodes' summaries. It starts as all zeros. */
struct ranks_summary {
    struct attendance attendance;
    bool has_failed; /* the job, so its launcher has said what became of its ranks */
    struct summary sum;
    struct tally written;
    char slowest_node[RECORD_NAME]; /* whose ranks waited the longest for storage */
    usec_t longest_wait;

    /* Nodes mostly say the same, so each line is kept once. */
    struct node_message {
        char text[RECORD_PATH], node[RECORD_NAME]; /* the first node by name */
        uint64_t count;
    } messages[RANKS_MESSAGES];
    uint64_t further_messages;
};

void ranks_summary_add(struct ranks_summary *sum, const char *name,
                       const struct node_summary *node);

/* Prints the summary of the whole job, after adding the ranks' figures to the head's. */
void ranks_summary_print(const struct ranks_summary *ranks, struct summary *head);

/* Prints lines that `say` has written for this node, with its name. */
void say_for_node(const char *node, const char *messages);

/* Says that a launcher's work is not served, and what to do instead. */
void say_unfollowed(const struct launcher *launcher);
