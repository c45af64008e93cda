/* A set of nodes, and the one interface through which hither lists them, starts commands on them
 * and submits jobs to them. slurm.c and ssh.c implement it. */
#pragma once

#include "cluster/coprocess.h"

#include <jansson.h>

enum { NODE_REASON = 400, SHORT_NAME = 64 };

enum node_state { NODE_READY, NODE_BUSY, NODE_DRAINED, NODE_DOWN, NODE_UNREACHABLE };

struct cluster_node {
    char *name;
    enum node_state state;
    char reason[NODE_REASON]; /* why it is not ready */
    char partition[SHORT_NAME];
    unsigned idle_cpus; /* 0 if not known */
};

/* Which nodes the user asked for. Any field may be zero. */
struct node_selection {
    const struct string_list *hosts; /* for ssh; each item is a list for hostlist_expand */
    const char *partition, *reservation, *nodelist;
    bool is_for_new_job; /* ignore the allocation that we are in, and take the default partition */
};

struct cluster {
    const struct scheduler *scheduler;
    struct node_selection selection;
    struct cluster_node *nodes; /* in the order of hostlist_sort */
    size_t count;
    bool in_allocation;        /* the nodes belong to the Slurm job that we run in */
    char job_name[SHORT_NAME]; /* given to all that we start, and to nothing else */
};

/* What to request for a command, from a scheduler that allocates resources. */
struct resources {
    usec_t time_limit; /* 0 if not known */
    bool little_memory;
    bool one_cpu; /* rather than all that are idle */
};

/* Where a submission's results and messages go, since this layer does not choose that. */
struct reporter {
    FILE *out; /* for the job's id, or the plan of a dry run */
    void (*say)(const char *format, ...) __attribute__((format(printf, 1, 2)));
    bool quiet; /* say only what goes wrong */
};

/* What a job needs of a node. Each member is NEED_UNSTATED if the user has not said. */
struct needs {
    uint64_t cpus, memory, gpus; /* `memory` is in bytes */
};

#define NEED_UNSTATED UINT64_MAX

static inline uint64_t need_or(uint64_t need, uint64_t if_unstated)
{
    return need == NEED_UNSTATED ? if_unstated : need;
}

/* Reports how many of the nodes are done. Returning false cancels the work. */
struct rpc_progress {
    bool (*report)(void *context, const char *doing, size_t done, size_t all);
    void *context;
};

/* It is set for a job that `hither submit` has started. On Slurm it holds the job's id. */
#define SUBMITTED_VARIABLE "HITHER_JOB"

/* A job for `hither submit`. */
struct submission {
    char *const *command; /* sbatch's options, if any; the program or script; its arguments */
    char *const *run;     /* what goes before the program: this hither, "run", options and "--" */
    const struct locality *locality; /* which nodes hold its data */
    const char *state;               /* the state directory, or NULL */
    usec_t wait;                     /* how long a node with the data is worth waiting for */
    bool has_wait;                   /* otherwise the scheduler chooses that */
    bool dry_run;
    struct needs needs;

    char *const *sbatch_options; /* for Slurm; may be NULL */

    /* For ssh, which asks the hosts what they hold and has no `locality`. */
    const struct string_list *data, *host_lists;
    char *const *manifest_command; /* the words with which hither prints a cache's manifest */
    char *const *variables;        /* the settings in the environment, as "NAME=VALUE" */
    const char *log; /* for the output of a job that is not waited for; NULL for the default */
    bool detach;     /* return once the job has started, and leave it to its host */
    bool background; /* do not wait for room, and leave the job to a process on this host */
    struct rpc_progress progress;

    struct reporter reporter;
};

struct scheduler {
    /* Fills in the nodes that the cluster's selection names. */
    int (*list)(struct cluster *cluster, struct error *error);

    /* Starts a command on a node at once or not at all. Its words arrive unchanged. */
    int (*start)(const struct cluster *cluster, const struct cluster_node *node,
                 const struct resources *resources, const struct args *command,
                 struct coprocess *out);

    /* Sets the state and the reason of a node on which such a command has failed. True if a request
     * for one CPU might succeed. */
    bool (*diagnose)(const struct cluster *cluster, struct cluster_node *node,
                     struct coprocess *child);

    /* Ends whatever may be left of the commands that were started. May be NULL. */
    void (*clean_up)(const struct cluster *cluster);

    /* Runs or queues a job where it will finish first. Returns the status that `hither submit` is
     * to exit with, or a negative errno. */
    int (*submit)(const struct submission *submission, struct error *error);
};

extern const struct scheduler scheduler_slurm, scheduler_ssh;

/* Whether sbatch is on the PATH. */
bool slurm_is_installed(void);

/* The remote end of a job that is submitted over ssh; tether.h describes `words`. Returns the exit
 * status, or a negative errno. */
int ssh_supervise(char **words, const struct reporter *reporter, struct error *error);

/* Lists the selected nodes: through ssh if there are hosts and no option of Slurm's, and otherwise
 * through Slurm. -ENOENT means that Slurm is not installed. Close it even after a failure. */
int cluster_open(const struct node_selection *selection, struct cluster *out, struct error *error);
void cluster_close(struct cluster *cluster);

/* For schedulers: makes one ready node of each of `names`, which it sorts. */
int cluster_set_nodes(struct cluster *cluster, struct string_list *names, struct error *error);

/* The node of this name, or NULL. */
struct cluster_node *cluster_find(const struct cluster *cluster, const char *name);

/* Records the state of a node, and the reason for it. */
void node_set_state(struct cluster_node *node, enum node_state state, const char *reason);

/* The word for a state in messages and JSON. */
const char *node_state_name(enum node_state state);
