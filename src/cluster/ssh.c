/* Workstations, through the user's own ssh and its config. */
#include "base/quote.h"
#include "cluster/fleet.h"
#include "cluster/hostlist.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool list(struct fleet *fleet, char problem[static LINK_COMPLAINT])
{
    struct string_list names = {0};
    for (size_t i = 0; i < fleet->choice.hosts->count; i++) {
        const char *hosts = fleet->choice.hosts->items[i];
        const char *wrong = hostlist_expand(hosts, &names);
        if (wrong) {
            snprintf(problem, LINK_COMPLAINT, "hosts '%.200s': %s", hosts, wrong);
            string_list_clear(&names);
            return false;
        }
    }
    return fleet_set_nodes(fleet, &names);
}

/* ssh hands one text to the user's shell, so the words are quoted for it. */
static int start(const struct fleet *fleet, const struct fleet_node *node,
                 const struct fleet_needs *needs, char *const *argv, struct link *out)
{
    static const char *const options[] = {"ssh",
                                          "-T",
                                          "-oBatchMode=yes",
                                          "-oConnectTimeout=10",
                                          "-oServerAliveInterval=10",
                                          "-oClearAllForwardings=yes",
                                          "-oLogLevel=ERROR",
                                          "-x",
                                          "--"};
    struct string_list words = {0};
    bool fine = true;
    (void)fleet;
    (void)needs;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        fine = fine && string_list_add(&words, options[i]);
    fine =
        fine && string_list_add(&words, node->name) && string_list_take(&words, quote_words(argv));
    int error = fine ? link_start(words.items, NULL, out) : -ENOMEM;
    string_list_clear(&words);
    return error;
}

static bool explain(const struct fleet *fleet, struct fleet_node *node, struct link *link)
{
    const char *words = link_last_words(link);
    (void)fleet;
    node->state = NODE_UNREACHABLE;
    snprintf(node->reason, sizeof node->reason, "%s", *words ? words : "ssh could not connect");
    return false;
}

/* What runs there ends when its input does. */
static void sweep(const struct fleet *fleet)
{
    (void)fleet;
}

const struct scheduler scheduler_ssh = {"ssh", list, start, explain, sweep};
