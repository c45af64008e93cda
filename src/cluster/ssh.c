/* Workstations, through the user's own ssh and its config. */
#include "cluster/ssh.h"

#include "cluster/fleet.h"
#include "cluster/hostlist.h"
#include "node/kernel.h"
#include "util/quote.h"

#include <errno.h>
#include <limits.h>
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

/* The node most likely has this very program on a shared path, or else one on its PATH. */
bool agent_words(struct string_list *words)
{
    char self[PATH_MAX];
    (void)kernel_link(self, sizeof self, "/proc/self/exe");
    return string_list_add(words, "/bin/sh") && string_list_add(words, "-c") &&
           string_list_add(words,
                           "for h in \"$0\" hither; do command -v \"$h\" >/dev/null && exec \"$h\" "
                           "agent \"$@\"; done; "
                           "echo \"hither is neither at $0 nor on its PATH\" >&2; exit 125") &&
           string_list_add(words, self);
}

/* ssh hands one text to the user's shell, so the words are quoted for it. */
bool ssh_words(const char *host, char *const *argv, struct string_list *words)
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
    bool fine = true;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        fine = fine && string_list_add(words, options[i]);
    return fine && string_list_add(words, host) && string_list_take(words, quote_words(argv));
}

static int start(const struct fleet *fleet, const struct fleet_node *node,
                 const struct fleet_needs *needs, char *const *argv, struct link *out)
{
    struct string_list words = {0};
    (void)fleet;
    (void)needs;
    int error = ssh_words(node->name, argv, &words) ? link_start(words.items, NULL, out) : -ENOMEM;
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

const struct scheduler scheduler_ssh = {list, start, explain, sweep};
