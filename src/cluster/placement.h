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
    bool is_claim;                    /* no node has the data yet, so one was picked to get it */
    char reason[PLACEMENT_REASON];
};

/* `excluded` are the nodes that the user has ruled out. */
void preference_find(const struct cluster *cluster, const struct submission *job,
                     const struct string_list *excluded, struct preference *out);
void preference_free(struct preference *preference);

/* Records in the state directory which node was picked to get the data, so that jobs for the same
 * data that are submitted soon after go there too. */
void preference_claim(const struct preference *preference, const struct submission *job);

/* For workstations: the name of the best of the job's hosts, or NULL if none can take it. */
const char *placement_choose_host(const struct submission *job,
                                  char reason[static PLACEMENT_REASON]);
