#include "cluster/fleet.h"

#include "cluster/hostlist.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *node_state_name(enum node_state state)
{
    static const char *const names[] = {"ok", "busy", "drained", "down", "unreachable"};
    return names[state];
}

bool fleet_open(const struct fleet_choice *choice, struct fleet *out,
                char problem[static LINK_COMPLAINT])
{
    bool by_ssh = choice->hosts && choice->hosts->count && !choice->partition &&
                  !choice->reservation && !choice->nodelist;
    *out = (struct fleet){by_ssh ? &scheduler_ssh : &scheduler_slurm, *choice, .count = 0};
    snprintf(out->tag, sizeof out->tag, "hither-%x-%.0f", (unsigned)getpid(),
             clock_seconds(CLOCK_REALTIME) * 1000);
    snprintf(problem, LINK_COMPLAINT, "there are no such nodes");
    if (out->scheduler->list(out, problem) && out->count)
        return true;
    fleet_close(out);
    return false;
}

void fleet_close(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        free(fleet->nodes[i].name);
    free(fleet->nodes);
    fleet->nodes = NULL;
    fleet->count = 0;
}

bool fleet_set_nodes(struct fleet *fleet, struct string_list *names)
{
    hostlist_sort(names);
    fleet->nodes = calloc(names->count + 1, sizeof *fleet->nodes);
    for (size_t i = 0; fleet->nodes && i < names->count; i++) {
        fleet->nodes[fleet->count++].name = names->items[i];
        names->items[i] = NULL;
    }
    string_list_clear(names);
    return fleet->nodes;
}

static int by_name(const void *name, const void *node)
{
    return hostlist_order(name, ((const struct fleet_node *)node)->name);
}

struct fleet_node *fleet_find(const struct fleet *fleet, const char *name)
{
    return bsearch(name, fleet->nodes, fleet->count, sizeof *fleet->nodes, by_name);
}
