/* Conversations with `hither agent` on many nodes at once. Each request and each answer is one line
 * of JSON, so users' text is never a word of a remote command. */
#pragma once

#include "cluster/fleet.h"

#include <jansson.h>

/* Starts each line of the agent's, since a login script may print too. */
#define AGENT_MARK "hither-agent-1 "

enum pace {
    PACE_FREE,     /* as soon as a node can */
    PACE_ALONE,    /* on one node at a time */
    PACE_TOGETHER, /* on all at once, when all have come this far */
};

struct request {
    json_t *json;
    enum pace pace;
    size_t limit;   /* with PACE_TOGETHER: on this many of the nodes only, or 0 */
    double seconds; /* after which the node is given up */
};

struct rpcs {
    struct fleet *fleet; /* a node that fails gets its state and its reason */
    const bool *wanted;  /* which of the ready nodes; NULL for all */
    const struct request *requests;
    size_t request_count;
    struct fleet_needs needs;

    bool (*concerns)(void *context, size_t node, size_t request); /* or else it is skipped */
    void (*answered)(void *context, size_t node, size_t request, const json_t *answer);
    bool (*progress)(void *context, size_t done, size_t all); /* false stops the talks */
    void *context;
};

/* Returns 0, -EINTR if `progress` stopped it, or -ENOMEM. Nothing is left running. */
int rpc_run(const struct rpcs *rpcs);
