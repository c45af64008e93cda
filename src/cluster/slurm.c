/* Slurm, through the forms of its commands that are the same from 20.11 on. */
#include "cluster/fleet.h"
#include "cluster/hostlist.h"
#include "util/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double patience = 20; /* seconds for the controller to answer */

/* Variables that would filter what a command shows or does. */
static const char *const filters[] = {"SINFO_", "SQUEUE_", "SCANCEL_", NULL};

/* Those that would change a step's shape or its output. The first that matches counts. */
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

/* And those that would tie a new job to the allocation that we are in. */
static const char *const job_variables[] = {
    "!SLURM_CONF", "!SLURM_ACCOUNT=", "!SLURM_QOS=", "!SLURM_CLUSTERS=", "SLURM_", "SRUN_", NULL};

/* A state is a word and flags, as in "idle~" and "down*". */
static void judge(const struct fleet *fleet, struct fleet_node *node, const char *state,
                  const char *reason)
{
    bool is_ours =
        fleet->in_allocation || (fleet->choice.reservation &&
                                 (starts_with(state, "reserved") || starts_with(state, "maint")));
    bool has_room =
        starts_with(state, "idle") || starts_with(state, "mix") || starts_with(state, "planned");
    const char *why = strcmp(reason, "none") != 0 && *reason ? reason : state;
    node->state = NODE_READY;
    if (strchr(state, '*')) {
        node->state = NODE_UNREACHABLE;
        why = why == state ? "it does not answer Slurm" : why;
    } else if (strpbrk(state, "~#%")) {
        node->state = NODE_DOWN;
        why = "it is powered down, or on its way";
    } else if (is_ours || (has_room && node->idle_cpus)) {
        return;
    } else if (starts_with(state, "drain") || starts_with(state, "fail") ||
               starts_with(state, "maint")) {
        node->state = NODE_DRAINED;
    } else if (has_room || starts_with(state, "alloc") || starts_with(state, "comp") ||
               starts_with(state, "reserved")) {
        node->state = NODE_BUSY;
        why = *state == 'r' ? "it is reserved" : "all its CPUs are allocated";
    } else {
        node->state = NODE_DOWN;
    }
    snprintf(node->reason, sizeof node->reason, "%s", why);
}

/* "NODE|STATE|ALLOCATED/IDLE/OTHER/TOTAL|PARTITION|REASON", once for each of a node's partitions.
 * The default one, which has a star, is preferred. */
static void take_line(const struct fleet *fleet, char *line)
{
    struct fleet_node *node = fleet_find(fleet, strsep(&line, "|"));
    const char *state = strsep(&line, "|");
    const char *cpus = strsep(&line, "|");
    const char *partition = strsep(&line, "|");
    const char *idle = cpus ? strchr(cpus, '/') : NULL;
    if (!node || !line || !idle || (*node->partition && !strchr(partition, '*')))
        return;
    node->idle_cpus = (unsigned)strtoul(idle + 1, NULL, 10);
    snprintf(node->partition, FLEET_WORD, "%.*s", (int)strcspn(partition, "*"), partition);
    judge(fleet, node, state, line);
}

/* `option` and `value` may be NULL. */
static bool ask_sinfo(const char *option, const char *value, struct string_list *lines,
                      char problem[static LINK_COMPLAINT])
{
    struct string_list words = {0};
    bool fine = string_list_add(&words, "sinfo") && string_list_add(&words, "-hN") &&
                string_list_add(&words, "--format=%N|%T|%C|%P|%E") &&
                (!value || string_list_addf(&words, "%s=%s", option, value)) &&
                link_ask(words.items, filters, patience, lines, problem);
    string_list_clear(&words);
    return fine;
}

static bool expand(const char *what, const char *text, struct string_list *names,
                   char problem[static LINK_COMPLAINT])
{
    const char *wrong = hostlist_expand(text, names);
    if (wrong)
        snprintf(problem, LINK_COMPLAINT, "%s '%.200s': %s", what, text, wrong);
    return !wrong;
}

/* All are listed and searched here, so that the name is never a word of a command. */
static bool reserved_nodes(const char *name, struct string_list *names,
                           char problem[static LINK_COMPLAINT])
{
    struct string_list words = {0};
    struct string_list lines = {0};
    bool fine = string_list_add(&words, "scontrol") && string_list_add(&words, "-o") &&
                string_list_add(&words, "show") && string_list_add(&words, "reservation") &&
                link_ask(words.items, filters, patience, &lines, problem);
    for (size_t i = 0; fine && i < lines.count; i++) {
        char *rest = lines.items[i];
        const char *first = strsep(&rest, " ");
        char *nodes = rest ? strstr(rest, " Nodes=") : NULL;
        if (!nodes || !starts_with(first, "ReservationName=") ||
            strcmp(strchr(first, '=') + 1, name) != 0)
            continue;
        nodes += strlen(" Nodes=");
        fine = expand("the reservation's nodes", strsep(&nodes, " "), names, problem);
    }
    if (fine && !names->count)
        snprintf(problem, LINK_COMPLAINT, "Slurm has no reservation '%.200s'", name);
    string_list_clear(&words);
    string_list_clear(&lines);
    return fine && names->count;
}

static bool is_within(const struct string_list *names, const char *list)
{
    struct string_list all = {0};
    bool within = !hostlist_expand(list, &all);
    for (size_t i = 0; within && i < names->count; i++)
        within = string_list_has(&all, names->items[i]);
    string_list_clear(&all);
    return within;
}

/* Leaves `names` empty if the choice is all that sinfo shows. */
static bool choose_names(struct fleet *fleet, struct string_list *names,
                         char problem[static LINK_COMPLAINT])
{
    const struct fleet_choice *choice = &fleet->choice;
    const char *own =
        getenv("SLURM_JOB_ID") && !choice->is_for_new_job ? getenv("SLURM_JOB_NODELIST") : NULL;
    fleet->in_allocation = own && !choice->partition && !choice->reservation;
    if (choice->nodelist) {
        bool fine = expand("--nodelist", choice->nodelist, names, problem);
        fleet->in_allocation = own && fleet->in_allocation && is_within(names, own);
        return fine && names->count;
    }
    if (choice->reservation)
        return reserved_nodes(choice->reservation, names, problem);
    return !own || !fleet->in_allocation || expand("SLURM_JOB_NODELIST", own, names, problem);
}

/* A job that names no partition goes to the default one. */
static bool is_in_reach(const struct fleet *fleet, const char *line)
{
    for (int field = 0; field < 3 && strchr(line, '|'); field++)
        line = strchr(line, '|') + 1;
    return !fleet->choice.is_for_new_job || fleet->choice.partition ||
           memchr(line, '*', strcspn(line, "|"));
}

static bool list(struct fleet *fleet, char problem[static LINK_COMPLAINT])
{
    const char *partition = fleet->choice.partition;
    struct string_list names = {0};
    struct string_list lines = {0};
    bool fine = choose_names(fleet, &names, problem) &&
                ask_sinfo("--partition", partition, &lines, problem);
    for (size_t i = 0, named = names.count; fine && !named && i < lines.count; i++)
        fine = !is_in_reach(fleet, lines.items[i]) ||
               string_list_addf(&names, "%.*s", (int)strcspn(lines.items[i], "|"), lines.items[i]);
    fine = fine && fleet_set_nodes(fleet, &names);
    for (size_t i = 0; i < fleet->count && !fleet->in_allocation; i++) {
        fleet->nodes[i].state = NODE_UNREACHABLE;
        snprintf(fleet->nodes[i].reason, LINK_COMPLAINT, "Slurm has no such node%s",
                 partition ? " in the partition" : "");
    }
    for (size_t i = 0; fine && i < lines.count; i++)
        take_line(fleet, lines.items[i]);
    if (fine && partition && !lines.count)
        snprintf(problem, LINK_COMPLAINT, "Slurm has no nodes in a partition '%.200s'", partition);
    else if (fine)
        snprintf(problem, LINK_COMPLAINT, "there are no such nodes");
    string_list_clear(&names);
    string_list_clear(&lines);
    return fine;
}

static bool ask_for_job(const struct fleet *fleet, const struct fleet_node *node,
                        const struct fleet_needs *needs, struct string_list *words)
{
    const char *reservation = fleet->choice.reservation;
    return string_list_add(words, "--immediate=5") &&
           string_list_addf(words, "--partition=%s", node->partition) &&
           (!reservation || string_list_addf(words, "--reservation=%s", reservation)) &&
           (needs->modest || !node->idle_cpus ||
            string_list_addf(words, "--cpus-per-task=%u", node->idle_cpus)) &&
           (!needs->light || string_list_add(words, "--mem=512M")) &&
           (needs->seconds <= 0 ||
            string_list_addf(words, "--time=%.0f", ceil(needs->seconds / 60)));
}

static int start(const struct fleet *fleet, const struct fleet_node *node,
                 const struct fleet_needs *needs, char *const *argv, struct link *out)
{
    static const char *const options[] = {"srun",      "--quiet",    "--nodes=1",      "--ntasks=1",
                                          "--chdir=/", "--mpi=none", "--cpu-bind=none"};
    struct string_list words = {0};
    bool fine = true;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        fine = fine && string_list_add(&words, options[i]);
    fine = fine && string_list_addf(&words, "--nodelist=%s", node->name) &&
           string_list_addf(&words, "--job-name=%s", fleet->tag) &&
           (fleet->in_allocation
                ? string_list_add(&words, "--overlap") && string_list_add(&words, "--whole")
                : ask_for_job(fleet, node, needs, &words));
    for (; *argv; argv++)
        fine = fine && string_list_add(&words, *argv);
    int error =
        fine ? link_start(words.items, fleet->in_allocation ? step_variables : job_variables, out)
             : -ENOMEM;
    string_list_clear(&words);
    return error;
}

/* srun says the same of busy, drained and reserved nodes, so sinfo is asked again. */
static bool explain(const struct fleet *fleet, struct fleet_node *node, struct link *link)
{
    char problem[LINK_COMPLAINT];
    struct string_list lines = {0};
    struct fleet_node now = {.name = node->name};
    struct fleet one = *fleet;
    one.nodes = &now;
    one.count = 1;
    (void)ask_sinfo("--nodes", node->name, &lines, problem);
    for (size_t i = 0; i < lines.count; i++)
        take_line(&one, lines.items[i]);
    string_list_clear(&lines);
    const char *words = link_last_words(link);
    bool refused = strstr(words, "allocate resources");
    node->state = now.state != NODE_READY ? now.state : refused ? NODE_BUSY : NODE_UNREACHABLE;
    snprintf(node->reason, sizeof node->reason, "%s",
             now.state != NODE_READY ? now.reason
             : *words                ? words
                                     : "srun failed");
    return now.state == NODE_READY && refused && node->idle_cpus > 1;
}

/* An srun that was killed leaves its job behind. */
static void sweep(const struct fleet *fleet)
{
    char problem[LINK_COMPLAINT];
    struct string_list words = {0};
    if (!fleet->in_allocation && string_list_add(&words, "scancel") &&
        string_list_addf(&words, "--user=%u", (unsigned)getuid()) &&
        string_list_addf(&words, "--name=%s", fleet->tag))
        (void)link_ask(words.items, filters, patience, NULL, problem);
    string_list_clear(&words);
}

const struct scheduler scheduler_slurm = {list, start, explain, sweep};
