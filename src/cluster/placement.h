/* Chooses where a job will finish first, by weighing the time to fetch its data against the wait
 * for a node that has it. Each choice comes with its reason, in which users' text is raw. */
#pragma once

#include "cluster/cluster.h"
#include "cluster/locality.h"

enum { PLACEMENT_REASON = 1024 };

/* About how long it takes to fetch this much from shared storage. */
double placement_fetch_seconds(uint64_t bytes, uint64_t files);

/* For a scheduler with a queue: some nodes to prefer for a while, after which any will do. */
struct preference {
    struct string_list nodes, others; /* both are empty if no node is preferred */
    usec_t wait;                      /* a whole number of seconds */
    bool is_claim;                    /* no node has the data yet, so these were picked to get it */
    char reason[PLACEMENT_REASON];
};

/* What the scheduler expects of a job that is submitted now. */
struct estimate {
    usec_t start; /* on CLOCK_REALTIME */
    uint64_t cpus;
    struct string_list nodes; /* sorted; empty if it has not said */
};

/* What only the scheduler knows of a job. */
struct queue {
    /* For the job without the nodes in `others`, which may be NULL. Returns 0, -ENODEV if the job
     * cannot run so, or another negative errno if there is no answer. */
    int (*estimate)(void *context, const struct string_list *others, struct estimate *out,
                    struct error *error);
    void *context;
    const struct string_list *excluded; /* the nodes that the user has ruled out, sorted */
    bool has_dependency;                /* so today's load says nothing about its start */
};

/* Prefers the nodes with most of the data among those that can run the job soon enough. */
void preference_find(const struct cluster *cluster, const struct submission *job,
                     const struct queue *queue, struct preference *out);
void preference_free(struct preference *preference);

/* Records in the state directory which nodes were picked to get the data, so that jobs for the same
 * data that are submitted soon after go there too. */
void preference_claim(const struct preference *preference, const struct submission *job);
