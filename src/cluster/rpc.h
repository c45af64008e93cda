/* Sends the requests of agent.h to many nodes at once, from one thread, and gives up on nodes that
 * do not answer. Each node gets the requests in their order. */
#pragma once

#include "cluster/agent.h"
#include "cluster/cluster.h"

/* When a node may serve a request. */
enum rpc_mode {
    RPC_AT_ONCE,  /* for a light request, which disturbs no other */
    RPC_ANY_TIME, /* but nodes that share a kernel take turns */
    RPC_ALONE,    /* the same, and while no other node serves such a request */
    RPC_TOGETHER, /* at the same time as the others, once all have come this far */
};

struct rpc_request {
    json_t *json;
    enum rpc_mode mode;
    size_t most_nodes; /* with RPC_TOGETHER: how many take part, or 0 for all */
    usec_t timeout;    /* after which the node counts as unreachable */
};

struct rpc_batch {
    struct cluster *cluster; /* a node that fails gets its state and its reason */
    const bool *wanted;      /* which of the ready nodes take part; NULL for all */
    const struct rpc_request *requests;
    size_t request_count;
    struct resources resources;
    usec_t start_timeout; /* for an agent's greeting; 0 for one that suits any scheduler */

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
