/* The scheduler for Slurm. It uses only the forms of Slurm's commands that are the same from 20.11
 * on. sbatch.c reads the user's options and writes the job's script.
 *
 * Slurm cannot prefer some nodes for a while and then take any. So a job is submitted with all
 * other nodes excluded, and a second, tiny job lifts that exclusion after the wait. There is only
 * ever one real job, and nothing keeps running on the login node. The job is held until both are in
 * place. */
#include "cluster/cluster.h"
#include "cluster/placement.h"
#include "cluster/sbatch.h"
#include "util/text.h"
#include "util/units.h"

#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* The time that the controller has to answer. */
enum { QUERY_TIMEOUT = 20 * SECOND, SUBMIT_TIMEOUT = 2 * MINUTE };

/* Variables that would filter what a command shows or does. */
static const char *const filters[] = {"SINFO_", "SQUEUE_", "SCANCEL_", NULL};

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
    return coprocess_run(&sinfo, filters, QUERY_TIMEOUT, lines, error);
}

/* All reservations are listed and searched here, so that the name is never a word of a command. */
static int find_reserved(const char *name, struct string_list *names, struct error *error)
{
    AUTO_ARGS struct args scontrol = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    args_add(&scontrol, "scontrol", "-o", "show", "reservation", NULL);
    int code = coprocess_run(&scontrol, filters, QUERY_TIMEOUT, &lines, error);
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
    for (size_t i = 0; within && i < names->count; i++)
        within = string_list_has(&all, names->items[i]);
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
        (void)coprocess_run(&scancel, filters, QUERY_TIMEOUT, NULL, &(struct error){0});
}

/* The ways to give one of sbatch's options, for batch_option. */
struct sbatch_option {
    const char *name;
    char letter;
    const char *variable;
};

/* A job on its way into the queue. */
struct slurm_job {
    const struct submission *submission;
    struct batch batch;
    struct preference preference;
    const char *user_exclusion; /* the nodes that the user has excluded, or "" */
    char *exclusion;         /* those, and all that are not preferred; NULL if none is preferred */
    char script[SHORT_NAME]; /* the path that sbatch is given */
    char id[SHORT_NAME];
};

static void slurm_job_free(struct slurm_job *job)
{
    batch_free(&job->batch);
    preference_free(&job->preference);
    free(job->exclusion);
}

static void add_sbatch(struct args *sbatch, const struct slurm_job *job, bool is_preferring)
{
    const struct batch *batch = &job->batch;
    args_add(sbatch, "sbatch", NULL);
    args_append(sbatch, batch->options.items);
    if (!batch_option(batch, "job-name", 'J', "SBATCH_JOB_NAME"))
        args_addf(sbatch, "--job-name=%s", basename(*batch->words));
    if (is_preferring) {
        args_add(sbatch, "--parsable", "--hold", NULL);
        args_addf(sbatch, "--exclude=%s", job->exclusion);
    }
    args_add(sbatch, job->script, NULL);
    args_append(sbatch, batch_arguments(batch));
}

static void add_update(struct args *scontrol, const struct slurm_job *job, const char *exclusion)
{
    args_add(scontrol, "scontrol", "update", NULL);
    args_addf(scontrol, "JobId=%s", job->id);
    args_addf(scontrol, "ExcNodeList=%s", exclusion);
}

/* Runs `PROGRAM VERB ID`. */
static int control_job(const struct slurm_job *job, const char *program, const char *verb,
                       struct error *error)
{
    AUTO_ARGS struct args args = {0};
    args_add(&args, program, verb, job->id, NULL);
    return coprocess_run(&args, filters, SUBMIT_TIMEOUT, NULL, error);
}

/* Submits the tiny job that lifts the exclusion, with the real job's partition and account. Slurm
 * refuses its update if the real job has started by then, which is fine. */
static int submit_release(const struct slurm_job *job, struct error *error)
{
    static const struct sbatch_option inherited[] = {{"partition", 'p', "SBATCH_PARTITION"},
                                                     {"account", 'A', "SBATCH_ACCOUNT"},
                                                     {"qos", 'q', "SBATCH_QOS"}};
    /* Some sites forbid such updates. Setting the exclusion that the job has anyway finds out. */
    AUTO_ARGS struct args trial = {0};
    add_update(&trial, job, job->exclusion);
    int code = coprocess_run(&trial, NULL, SUBMIT_TIMEOUT, NULL, error);
    if (code)
        return code;

    AUTO_ARGS struct args update = {0};
    add_update(&update, job, job->user_exclusion);
    AUTO_FREE char *command = args_quote(&update);
    AUTO_ARGS struct args sbatch = {.failed = !command};
    args_add(&sbatch, "sbatch", "--time=1", "--mem=32M", "--output=/dev/null", NULL);
    args_addf(&sbatch, "--job-name=" RELEASE_NAME "%s", job->id);
    args_addf(&sbatch, "--begin=now+%" PRIu64, job->preference.wait / SECOND);
    args_addf(&sbatch, "--wrap=%s || true", command ? command : "");
    if (*job->user_exclusion)
        args_addf(&sbatch, "--exclude=%s", job->user_exclusion);
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++) {
        const char *value = batch_option(&job->batch, inherited[i].name, inherited[i].letter,
                                         inherited[i].variable);
        if (value)
            args_addf(&sbatch, "--%s=%s", inherited[i].name, value);
    }
    return coprocess_run(&sbatch, (const char *[]){"SBATCH_", NULL}, SUBMIT_TIMEOUT, NULL, error);
}

/* Submits the job with no preference. The output and the exit status are sbatch's own. */
static int submit_anywhere(const struct slurm_job *job)
{
    AUTO_ARGS struct args sbatch = {0};
    pid_t pid = 0;
    int status = 0;
    add_sbatch(&sbatch, job, false);
    (void)signal(SIGCHLD, SIG_DFL);
    if (sbatch.failed || posix_spawnp(&pid, "sbatch", NULL, NULL, sbatch.words.items, environ) != 0)
        return EXIT_FAILURE;
    return waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                : EXIT_FAILURE;
}

/* Releases the held job, unless the user asked for a hold, and reports its id. */
static int release_hold(const struct slurm_job *job)
{
    const struct reporter *reporter = &job->submission->reporter;
    struct error error;
    int code = batch_option(&job->batch, "hold", 'H', NULL)
                   ? 0
                   : control_job(job, "scontrol", "release", &error);
    if (code)
        reporter->say("job %s is still held; try 'scontrol release %s': %s", job->id, job->id,
                      show(error.text).text);
    else if (!reporter->quiet)
        reporter->say("%s.", show(job->preference.reason).text);
    preference_claim(&job->preference, job->submission);
    fprintf(reporter->out, "%s%s\n",
            batch_option(&job->batch, "parsable", 0, NULL) ? "" : "Submitted batch job ", job->id);
    (void)fflush(reporter->out);
    return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Returns the exit status, or -EAGAIN if nothing is queued and the job is to go to any node. */
static int submit_preferring(struct slurm_job *job)
{
    const struct reporter *reporter = &job->submission->reporter;
    AUTO_ARGS struct args sbatch = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    struct error error;
    add_sbatch(&sbatch, job, true);
    int code = coprocess_run(&sbatch, NULL, SUBMIT_TIMEOUT, &lines, &error);
    if (code == -ETIMEDOUT || (code && strstr(error.text, "timed out"))) {
        reporter->say("%s; see squeue for a held job before you try again.", show(error.text).text);
        return EXIT_FAILURE;
    }
    if (code) {
        if (!reporter->quiet)
            reporter->say("taking any node, as Slurm refuses the job on those with the data.");
        return -EAGAIN;
    }
    const char *last = lines.count ? lines.items[lines.count - 1] : "";
    snprintf(job->id, sizeof job->id, "%.*s", (int)strspn(last, "0123456789"), last);
    if (!*job->id) {
        reporter->say("sbatch gave no id; see squeue for a held job, and release it.");
        return EXIT_FAILURE;
    }
    if (submit_release(job, &error) == 0)
        return release_hold(job);
    reporter->say("taking any node, as this site forbids letting go of a preference: %s",
                  show(error.text).text);
    if (control_job(job, "scancel", "--quiet", &error) == 0)
        return -EAGAIN;
    reporter->say("job %s is held, and could not be cancelled: %s", job->id, show(error.text).text);
    return EXIT_FAILURE;
}

/* The script is a temporary file with no name, which sbatch inherits and reads through /dev/fd. */
static int enqueue(struct slurm_job *job, struct error *error)
{
    const struct reporter *reporter = &job->submission->reporter;
    AUTO_FCLOSE FILE *script = tmpfile();
    if (script)
        batch_write(&job->batch, job->submission->run, script);
    if (!script || fflush(script) != 0)
        return error_set(error, -errno, "cannot write the job's script: %s", strerror(errno));
    snprintf(job->script, sizeof job->script, "/dev/fd/%d", fileno(script));
    if (!job->exclusion) {
        if (!reporter->quiet)
            reporter->say("%s.", show(job->preference.reason).text);
        return submit_anywhere(job);
    }
    /* A signal must not leave the job held, so it takes effect only afterwards. */
    sigset_t deferred;
    sigset_t old_mask;
    sigemptyset(&deferred);
    sigaddset(&deferred, SIGINT);
    sigaddset(&deferred, SIGTERM);
    sigaddset(&deferred, SIGHUP);
    sigprocmask(SIG_BLOCK, &deferred, &old_mask);
    int status = submit_preferring(job);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    return status == -EAGAIN ? submit_anywhere(job) : status;
}

static void write_plan(const struct slurm_job *job, FILE *out)
{
    AUTO_ARGS struct args sbatch = {0};
    add_sbatch(&sbatch, job, job->exclusion);
    AUTO_FREE char *command = args_quote(&sbatch);
    fprintf(out, "# %s.\n%s\n", show(job->preference.reason).text, command ? command : "");
    if (job->exclusion)
        fprintf(out,
                "# A job of one second lifts that exclusion in %s, and the hold ends at once.\n",
                format_duration(job->preference.wait).text);
    fprintf(out, "# %s:\n", job->script);
    batch_write(&job->batch, job->submission->run, out);
}

/* The option that rules out a preference, or NULL. With one of these, the user has chosen the
 * nodes, or sbatch has more to do than to queue the job. */
static const char *conflicting_option(const struct slurm_job *job)
{
    static const struct sbatch_option options[] = {
        {"nodelist", 'w', NULL},      {"nodefile", 'F', NULL}, {"clusters", 'M', "SBATCH_CLUSTERS"},
        {"wait", 'W', "SBATCH_WAIT"}, {"test-only", 0, NULL},  {"quiet", 'Q', NULL}};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (batch_option(&job->batch, options[i].name, options[i].letter, options[i].variable))
            return options[i].name;
    return strchr(job->user_exclusion, '/') ? "exclude with a file" : NULL;
}

/* Sets the job's preference and its exclusion. Whatever goes wrong here, the job still runs. */
static void choose_nodes(struct slurm_job *job)
{
    struct preference *preference = &job->preference;
    const char *conflict = conflicting_option(job);
    const struct node_selection selection = {
        .partition = batch_option(&job->batch, "partition", 'p', "SBATCH_PARTITION"),
        .reservation = batch_option(&job->batch, "reservation", 0, "SBATCH_RESERVATION"),
        .is_for_new_job = true,
    };
    AUTO(cluster_close) struct cluster cluster = {0};
    AUTO(string_list_clear) struct string_list excluded = {0};
    struct error error;
    if (conflict) {
        snprintf(preference->reason, PLACEMENT_REASON,
                 "leaving the choice to Slurm, because of --%s", conflict);
        return;
    }
    if (cluster_open(&selection, &cluster, &error) < 0) {
        snprintf(preference->reason, PLACEMENT_REASON, "taking any node: %.800s", error.text);
        return;
    }
    (void)hostlist_expand(job->user_exclusion, &excluded, &error);
    preference_find(&cluster, job->submission, &excluded, preference);
    AUTO_FREE char *others =
        preference->nodes.count ? hostlist_compress(&preference->others) : NULL;
    if (others && asprintf(&job->exclusion, "%s%s%s", others, *job->user_exclusion ? "," : "",
                           job->user_exclusion) < 0)
        job->exclusion = NULL;
}

static int submit(const struct submission *submission, struct error *error)
{
    AUTO(slurm_job_free) struct slurm_job job = {submission, .script = "SCRIPT"};
    struct error cause;
    int code = batch_read(submission->sbatch_options, submission->command, &job.batch, &cause);
    if (code)
        return error_set(error, code, "cannot submit: %s", cause.text);
    const char *excluded = batch_option(&job.batch, "exclude", 'x', NULL);
    job.user_exclusion = excluded ? excluded : "";
    choose_nodes(&job);
    if (!submission->dry_run)
        return enqueue(&job, error);
    write_plan(&job, submission->reporter.out);
    return EXIT_SUCCESS;
}

bool slurm_is_installed(void)
{
    AUTO_FREE char *sbatch = search_path("sbatch", X_OK);
    return sbatch;
}

const struct scheduler scheduler_slurm = {list, start, diagnose, clean_up, submit};
