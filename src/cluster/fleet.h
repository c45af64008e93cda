/* Many nodes, and a way to run a command on each: Slurm or ssh. */
#pragma once

#include "cluster/link.h"

enum { FLEET_WORD = 64 };

enum node_state { NODE_READY, NODE_BUSY, NODE_DRAINED, NODE_DOWN, NODE_UNREACHABLE };

struct fleet_node {
    char *name;
    enum node_state state;
    char reason[LINK_COMPLAINT]; /* unless it is ready */
    char partition[FLEET_WORD];
    unsigned idle_cpus; /* 0 if not known */
};

/* What the user asked for. All may be empty. */
struct fleet_choice {
    const struct string_list *hosts; /* lists, as hostlist_expand takes them */
    const char *partition, *reservation, *nodelist;
    bool is_for_new_job; /* not the allocation that we are in; and only the default partition */
};

/* What a command on a node needs, where that has to be asked for. */
struct fleet_needs {
    double seconds; /* 0 if not known */
    bool light;     /* little memory */
    bool modest;    /* one CPU, rather than all that are idle */
};

struct fleet;

struct scheduler {
    /* Fills in the nodes. False with the cause in `problem`. */
    bool (*list)(struct fleet *fleet, char problem[static LINK_COMPLAINT]);
    /* Starts `argv` on a node now or not at all. Its words arrive unchanged. */
    int (*start)(const struct fleet *fleet, const struct fleet_node *node,
                 const struct fleet_needs *needs, char *const *argv, struct link *out);
    /* Sets the state and the reason of a node on which that failed. True if a more modest request
     * might succeed. */
    bool (*explain)(const struct fleet *fleet, struct fleet_node *node, struct link *link);
    /* Ends whatever may be left of what was started. */
    void (*sweep)(const struct fleet *fleet);
};

extern const struct scheduler scheduler_slurm, scheduler_ssh;

struct fleet {
    const struct scheduler *scheduler;
    struct fleet_choice choice;
    struct fleet_node *nodes; /* in the order of hostlist_sort */
    size_t count;
    bool in_allocation;
    char tag[FLEET_WORD]; /* the name of our jobs */
};

/* ssh if there are hosts and nothing names Slurm. False with the cause in `problem`. */
bool fleet_open(const struct fleet_choice *choice, struct fleet *out,
                char problem[static LINK_COMPLAINT]);
void fleet_close(struct fleet *fleet);

/* Makes the nodes, all ready, from `names`, which it empties. */
bool fleet_set_nodes(struct fleet *fleet, struct string_list *names);

/* NULL if there is none. */
struct fleet_node *fleet_find(const struct fleet *fleet, const char *name);

const char *node_state_name(enum node_state state);
