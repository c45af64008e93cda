/* Sends the requests of agent.h to many nodes at once, from one thread, and gives up on nodes that
 * do not answer. Each node gets the requests in their order. */
#pragma once

#include "cluster/agent.h"
#include "cluster/cluster.h"

/* When a node may serve a request. Nodes that share a kernel take turns, unless RPC_TOGETHER. */
enum rpc_mode {
    RPC_ANY_TIME,
    RPC_ALONE,    /* while no other node serves such a request */
    RPC_TOGETHER, /* at the same time as the others, once all have come this far */
};

struct rpc_request {
    json_t *json;
    enum rpc_mode mode;
    size_t most_nodes; /* with RPC_TOGETHER: how many take part, or 0 for all */
    usec_t timeout;    /* after which the node counts as unreachable */
};

/* Reports how many of the nodes are done. Returning false cancels the work. */
struct rpc_progress {
    bool (*report)(void *context, const char *doing, size_t done, size_t all);
    void *context;
};

struct rpc_batch {
    struct cluster *cluster; /* a node that fails gets its state and its reason */
    const bool *wanted;      /* which of the ready nodes take part; NULL for all */
    const struct rpc_request *requests;
    size_t request_count;
    struct resources resources;

    const char *doing; /* is passed to `progress` */
    struct rpc_progress progress;

    bool (*skips)(void *context, size_t node, size_t request); /* may be NULL */
    void (*answered)(void *context, size_t node, size_t request, const json_t *answer);
    void *context;
};

/* Returns 0, -EINTR if it was cancelled, or -ENOMEM. Nothing is left running on the nodes. */
int rpc_run(const struct rpc_batch *batch);

/* Runs one of hither's own commands on all nodes; see agent_request_hither. Returns an array of
 * their answers, each with the node's "name". A node that gave none has only its "error". */
json_t *rpc_run_hither(struct cluster *cluster, char *const *words, char *const *variables,
                       usec_t timeout, struct rpc_progress progress);
