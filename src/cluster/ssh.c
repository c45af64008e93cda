/* The scheduler for workstations, which goes through the user's own ssh and its config. */
#include "cluster/ssh.h"

#include "cluster/dispatch.h"
#include "cluster/hostlist.h"

static int list(struct cluster *cluster, struct error *error)
{
    AUTO(string_list_clear) struct string_list names = {0};
    for (size_t i = 0; i < cluster->selection.hosts->count; i++) {
        int code =
            hostlist_expand_named("hosts", cluster->selection.hosts->items[i], &names, error);
        if (code)
            return code;
    }
    return cluster_set_nodes(cluster, &names, error);
}

/* ssh hands one text to the user's shell on the host, so the words are quoted for that shell. It
 * may use a master connection, but must not become one: ending it would end other jobs. */
static void add_ssh(struct args *args, const char *log_level, const char *host,
                    const struct args *command)
{
    args_add(args, "ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=10",
             "-oServerAliveInterval=10", "-oClearAllForwardings=yes", "-oControlMaster=no",
             log_level, "-x", "--", host, NULL);
    args->failed |= !string_list_take(&args->words, args_quote(command));
}

/* A host's banner is kept out of the job's stderr. */
void ssh_add_command(struct args *args, const char *host, const struct args *command)
{
    add_ssh(args, "-oLogLevel=ERROR", host, command);
}

bool ssh_command_fits(const struct args *args)
{
    enum { LONGEST_ARGUMENT = 128 * 1024 };
    return strlen(args->words.items[args->words.count - 1]) < LONGEST_ARGUMENT;
}

/* Only at this level does ssh say who has closed a connection. */
static int start(const struct cluster *cluster, const struct cluster_node *node,
                 const struct resources *resources, const struct args *command,
                 struct coprocess *out)
{
    AUTO_ARGS struct args ssh = {0};
    (void)cluster;
    (void)resources;
    add_ssh(&ssh, "-oLogLevel=INFO", node->name, command);
    return coprocess_start(&ssh, NULL, out);
}

static bool diagnose(const struct cluster *cluster, struct cluster_node *node,
                     struct coprocess *child)
{
    (void)cluster;
    node_set_state(node, NODE_UNREACHABLE, coprocess_last_error(child, "ssh could not connect"));
    return false;
}

/* sshd turns connections away while many others are logging in (see MaxStartups in its manual). The
 * peer is "UNKNOWN" if it was a proxy command that ended, which says nothing of the host. */
bool ssh_was_turned_away(const struct cluster_node *node)
{
    return node->state == NODE_UNREACHABLE && !strstr(node->reason, "UNKNOWN") &&
           (strstr(node->reason, "Connection closed by") ||
            strstr(node->reason, "Connection reset by"));
}

/* It has nothing to clean up: what runs on a host ends when its input does. */
const struct scheduler scheduler_ssh = {list, start, diagnose, .submit = dispatch};
