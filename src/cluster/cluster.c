#include "cluster/cluster.h"

#include "cluster/hostlist.h"

#include <inttypes.h>
#include <unistd.h>

int cluster_open(const struct node_selection *selection, struct cluster *out, struct error *error)
{
    bool by_ssh = selection->hosts && selection->hosts->count && !selection->partition &&
                  !selection->reservation && !selection->nodelist;
    *out = (struct cluster){by_ssh ? &scheduler_ssh : &scheduler_slurm, *selection, .count = 0};
    snprintf(out->job_name, sizeof out->job_name, "hither-%x-%" PRIu64, (unsigned)getpid(),
             clock_read(CLOCK_REALTIME) / MILLISECOND);
    int code = out->scheduler->list(out, error);
    return code || out->count ? code : error_set(error, -ENODEV, "there are no such nodes");
}

void cluster_close(struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->count; i++)
        free(cluster->nodes[i].name);
    free(cluster->nodes);
    *cluster = (struct cluster){0};
}

int cluster_set_nodes(struct cluster *cluster, struct string_list *names, struct error *error)
{
    hostlist_sort(names);
    cluster->nodes = calloc(names->count + 1, sizeof *cluster->nodes);
    if (!cluster->nodes)
        return error_set(error, -ENOMEM, "out of memory");
    for (size_t i = 0; i < names->count; i++)
        cluster->nodes[cluster->count++].name = TAKE(names->items[i]);
    return 0;
}

static int by_name(const void *name, const void *node)
{
    return hostlist_order(name, ((const struct cluster_node *)node)->name);
}

struct cluster_node *cluster_find(const struct cluster *cluster, const char *name)
{
    return bsearch(name, cluster->nodes, cluster->count, sizeof *cluster->nodes, by_name);
}

void node_set_state(struct cluster_node *node, enum node_state state, const char *reason)
{
    node->state = state;
    snprintf(node->reason, sizeof node->reason, "%s", reason);
}

const char *node_state_name(enum node_state state)
{
    static const char *const names[] = {"ok", "busy", "drained", "down", "unreachable"};
    return names[state];
}
