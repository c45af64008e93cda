/* The scheduler for Slurm: listing its nodes, and starting commands on them. It uses only the forms
 * of Slurm's commands that are the same from 20.11 on. slurm_submit.c queues jobs. */
#include "cluster/slurm.h"

#include "cluster/hostlist.h"
#include "cluster/sbatch.h"
#include "util/text.h"

#include <inttypes.h>
#include <unistd.h>

const char *const slurm_filters[] = {"SINFO_", "SQUEUE_", "SCANCEL_", NULL};

/* Variables that would change the shape or the output of a job step. */
static const char *const step_variables[] = {"SLURM_LABELIO",
                                             "SLURM_STD",
                                             "SLURM_CPU_BIND",
                                             "SLURM_NTASKS",
                                             "SLURM_NPROCS",
                                             "SLURM_CPUS_PER_TASK",
                                             "SRUN_CPUS_PER_TASK",
                                             "SLURM_TRES_PER_TASK",
                                             "SLURM_DISTRIBUTION",
                                             "SLURM_HOSTFILE",
                                             "SLURM_EXACT",
                                             "SLURM_EXCLUSIVE",
                                             NULL};

/* Variables that would tie a new job to the allocation that we are in. */
static const char *const job_variables[] = {
    "!SLURM_CONF", "!SLURM_ACCOUNT=", "!SLURM_QOS=", "!SLURM_CLUSTERS=", "SLURM_", "SRUN_", NULL};

/* Sets a node's state from Slurm's, which is a word and flags, as in "idle~" and "down*". */
static void classify(const struct cluster *cluster, struct cluster_node *node, const char *state,
                     const char *reason)
{
    bool is_ours =
        cluster->in_allocation || (cluster->selection.reservation &&
                                   (starts_with(state, "reserved") || starts_with(state, "maint")));
    bool has_room =
        starts_with(state, "idle") || starts_with(state, "mix") || starts_with(state, "planned");
    const char *why = strcmp(reason, "none") != 0 && *reason ? reason : state;
    if (strchr(state, '*'))
        node_set_state(node, NODE_UNREACHABLE, why == state ? "it does not answer Slurm" : why);
    else if (strpbrk(state, "~#%"))
        node_set_state(node, NODE_DOWN, "it is powered down, or on its way");
    else if (is_ours || (has_room && node->idle_cpus))
        node->state = NODE_READY;
    else if (starts_with(state, "drain") || starts_with(state, "fail") ||
             starts_with(state, "maint"))
        node_set_state(node, NODE_DRAINED, why);
    else if (starts_with(state, "reserved"))
        node_set_state(node, NODE_BUSY, "it is reserved");
    else if (has_room || starts_with(state, "alloc") || starts_with(state, "comp"))
        node_set_state(node, NODE_BUSY, "all its CPUs are allocated");
    else
        node_set_state(node, NODE_DOWN, why);
}

/* sinfo prints "NODE|STATE|ALLOCATED/IDLE/OTHER/TOTAL|PARTITION|REASON" for each of a node's
 * partitions. The default partition, which has a star, is preferred. */
static void take_line(const struct cluster *cluster, char *line)
{
    struct cluster_node *node = cluster_find(cluster, strsep(&line, "|"));
    const char *state = strsep(&line, "|");
    const char *cpus = strsep(&line, "|");
    const char *partition = strsep(&line, "|");
    const char *idle = cpus ? strchr(cpus, '/') : NULL;
    if (!node || !line || !idle || (*node->partition && !strchr(partition, '*')))
        return;
    node->idle_cpus = (unsigned)strtoul(idle + 1, NULL, 10);
    snprintf(node->partition, SHORT_NAME, "%.*s", (int)strcspn(partition, "*"), partition);
    classify(cluster, node, state, line);
}

/* The option is left out if `value` is NULL. */
static int run_sinfo(const char *option, const char *value, struct string_list *lines,
                     struct error *error)
{
    AUTO_ARGS struct args sinfo = {0};
    args_add(&sinfo, "sinfo", "-hN", "--format=%N|%T|%C|%P|%E", NULL);
    if (value)
        args_addf(&sinfo, "%s=%s", option, value);
    return coprocess_run(&sinfo, slurm_filters, SLURM_QUERY_TIMEOUT, lines, error);
}

/* All reservations are listed and searched here, so that the name is never a word of a command. */
static int find_reserved(const char *name, struct string_list *names, struct error *error)
{
    AUTO_ARGS struct args scontrol = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    args_add(&scontrol, "scontrol", "-o", "show", "reservation", NULL);
    int code = coprocess_run(&scontrol, slurm_filters, SLURM_QUERY_TIMEOUT, &lines, error);
    for (size_t i = 0; !code && i < lines.count; i++) {
        char *rest = lines.items[i];
        const char *first = strsep(&rest, " ");
        char *nodes = rest ? strstr(rest, " Nodes=") : NULL;
        if (!nodes || !starts_with(first, "ReservationName=") ||
            strcmp(strchr(first, '=') + 1, name) != 0)
            continue;
        nodes += strlen(" Nodes=");
        code = hostlist_expand_named("the reservation's nodes", strsep(&nodes, " "), names, error);
    }
    if (!code && !names->count)
        return error_set(error, -ENODEV, "Slurm has no reservation '%.200s'", name);
    return code;
}

static bool is_within(const struct string_list *names, const char *list)
{
    AUTO(string_list_clear) struct string_list all = {0};
    bool within = hostlist_expand(list, &all, &(struct error){0}) == 0;
    hostlist_sort(&all);
    for (size_t i = 0; within && i < names->count; i++)
        within = hostlist_has(&all, names->items[i]);
    return within;
}

/* Leaves `names` empty if the selection is all the nodes that sinfo shows. */
static int select_names(struct cluster *cluster, struct string_list *names, struct error *error)
{
    const struct node_selection *selection = &cluster->selection;
    const char *allocation = getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_NODELIST") : NULL;
    if (selection->is_for_new_job || selection->partition || selection->reservation)
        allocation = NULL;
    if (selection->nodelist) {
        int code = hostlist_expand_named("--nodelist", selection->nodelist, names, error);
        cluster->in_allocation = allocation && is_within(names, allocation);
        return code;
    }
    if (selection->reservation)
        return find_reserved(selection->reservation, names, error);
    cluster->in_allocation = allocation;
    return allocation ? hostlist_expand_named("SLURM_JOB_NODELIST", allocation, names, error) : 0;
}

/* A new job that names no partition can use only the nodes of the default one. */
static bool is_usable(const struct node_selection *selection, const char *line)
{
    for (int field = 0; field < 3 && strchr(line, '|'); field++)
        line = strchr(line, '|') + 1;
    return !selection->is_for_new_job || selection->partition ||
           memchr(line, '*', strcspn(line, "|"));
}

static int list(struct cluster *cluster, struct error *error)
{
    const char *partition = cluster->selection.partition;
    AUTO(string_list_clear) struct string_list names = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    int code = select_names(cluster, &names, error);
    if (code || (code = run_sinfo("--partition", partition, &lines, error)))
        return code;
    if (partition && !names.count && !lines.count)
        return error_set(error, -ENODEV, "Slurm has no nodes in a partition '%.200s'", partition);
    for (size_t i = 0, named = names.count; !named && i < lines.count; i++)
        if (is_usable(&cluster->selection, lines.items[i]) &&
            !string_list_take(&names, strndup(lines.items[i], strcspn(lines.items[i], "|"))))
            return error_set(error, -ENOMEM, "out of memory");
    if ((code = cluster_set_nodes(cluster, &names, error)))
        return code;
    for (size_t i = 0; i < cluster->count && !cluster->in_allocation; i++)
        node_set_state(&cluster->nodes[i], NODE_UNREACHABLE,
                       partition ? "Slurm has no such node in the partition"
                                 : "Slurm has no such node");
    for (size_t i = 0; i < lines.count; i++)
        take_line(cluster, lines.items[i]);
    return 0;
}

static void add_allocation(struct args *srun, const struct cluster *cluster,
                           const struct cluster_node *node, const struct resources *resources)
{
    args_add(srun, "--immediate=5", NULL);
    args_addf(srun, "--partition=%s", node->partition);
    if (cluster->selection.reservation)
        args_addf(srun, "--reservation=%s", cluster->selection.reservation);
    if (!resources->one_cpu && node->idle_cpus)
        args_addf(srun, "--cpus-per-task=%u", node->idle_cpus);
    if (resources->little_memory)
        args_add(srun, "--mem=512M", NULL);
    if (resources->time_limit)
        args_addf(srun, "--time=%" PRIu64, (resources->time_limit + MINUTE - 1) / MINUTE);
}

static int start(const struct cluster *cluster, const struct cluster_node *node,
                 const struct resources *resources, const struct args *command,
                 struct coprocess *out)
{
    AUTO_ARGS struct args srun = {0};
    args_add(&srun, "srun", "--quiet", "--nodes=1", "--ntasks=1", "--chdir=/", "--mpi=none",
             "--cpu-bind=none", NULL);
    args_addf(&srun, "--nodelist=%s", node->name);
    args_addf(&srun, "--job-name=%s", cluster->job_name);
    if (cluster->in_allocation)
        args_add(&srun, "--overlap", "--whole", NULL);
    else
        add_allocation(&srun, cluster, node, resources);
    args_append(&srun, command->words.items);
    return coprocess_start(&srun, cluster->in_allocation ? step_variables : job_variables, out);
}

/* srun's message is the same for busy, drained and reserved nodes, so sinfo is asked again. */
static bool diagnose(const struct cluster *cluster, struct cluster_node *node,
                     struct coprocess *child)
{
    AUTO(string_list_clear) struct string_list lines = {0};
    struct cluster_node now = {.name = node->name};
    struct cluster one = *cluster;
    one.nodes = &now;
    one.count = 1;
    (void)run_sinfo("--nodes", node->name, &lines, &(struct error){0});
    for (size_t i = 0; i < lines.count; i++)
        take_line(&one, lines.items[i]);
    if (now.state != NODE_READY) {
        node_set_state(node, now.state, now.reason);
        return false;
    }
    const char *message = coprocess_last_error(child, "srun failed");
    bool was_refused = strstr(message, "allocate resources");
    node_set_state(node, was_refused ? NODE_BUSY : NODE_UNREACHABLE, message);
    return was_refused && node->idle_cpus > 1;
}

/* An srun that was killed leaves its job behind. */
static void clean_up(const struct cluster *cluster)
{
    AUTO_ARGS struct args scancel = {0};
    args_add(&scancel, "scancel", NULL);
    args_addf(&scancel, "--user=%u", (unsigned)getuid());
    args_addf(&scancel, "--name=%s", cluster->job_name);
    if (!cluster->in_allocation)
        (void)coprocess_run(&scancel, slurm_filters, SLURM_QUERY_TIMEOUT, NULL, &(struct error){0});
}

bool slurm_is_installed(void)
{
    AUTO_FREE char *sbatch = search_path("sbatch", X_OK);
    return sbatch;
}

const struct scheduler scheduler_slurm = {list, start, diagnose, clean_up, slurm_submit};
