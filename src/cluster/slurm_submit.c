/* Queues a job on Slurm.
 *
 * Slurm cannot prefer some nodes for a while and then take any. So a job is submitted with all
 * other nodes excluded, and a tiny job lifts that exclusion after the wait (slurm_release.c). There
 * is only ever one real job, and nothing keeps running on the login node. The job is held until
 * both are in place. */
#include "cluster/placement.h"
#include "cluster/sbatch.h"
#include "cluster/slurm.h"
#include "util/text.h"
#include "util/units.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* A job on its way into the queue. */
struct slurm_job {
    const struct submission *submission;
    struct batch batch;
    struct preference preference;
    char *exclusion;         /* the user's, and all nodes that are not preferred; NULL if none is */
    char *partitions;        /* those of several that can start it, or NULL */
    usec_t deadline;         /* for all estimates together, on time_now */
    char script[SHORT_NAME]; /* the path that sbatch is given */
    char id[SHORT_NAME];
};

static void slurm_job_free(struct slurm_job *job)
{
    batch_free(&job->batch);
    preference_free(&job->preference);
    free(job->exclusion);
    free(job->partitions);
}

static const char *option(const struct slurm_job *job, enum sbatch_option which)
{
    return job->batch.given.values[which];
}

/* The nodes in `others` and those that the user has excluded, which the caller frees; or NULL. */
static char *exclusion_of(const struct slurm_job *job, const struct string_list *others)
{
    const char *own = option(job, SBATCH_EXCLUDE) ? option(job, SBATCH_EXCLUDE) : "";
    AUTO_FREE char *list = hostlist_compress(others);
    char *both = NULL;
    return list && asprintf(&both, "%s%s%s", list, *own ? "," : "", own) >= 0 ? both : NULL;
}

enum purpose { TO_RUN, TO_HOLD, TO_ESTIMATE };

/* `exclusion` may be NULL. It replaces the user's, since it comes later. */
static void add_sbatch(struct args *sbatch, const struct slurm_job *job, enum purpose purpose,
                       const char *exclusion)
{
    const struct batch *batch = &job->batch;
    args_add(sbatch, "sbatch", purpose == TO_ESTIMATE ? "--test-only" : NULL, NULL);
    if (!option(job, SBATCH_JOB_NAME))
        args_addf(sbatch, "--job-name=%s", basename(*batch->words));
    args_append(sbatch, batch->options.items);
    if (purpose == TO_HOLD)
        args_add(sbatch, "--parsable", "--hold", NULL);
    if (purpose == TO_ESTIMATE && job->partitions)
        args_addf(sbatch, "--partition=%s", job->partitions);
    if (exclusion)
        args_addf(sbatch, "--exclude=%s", exclusion);
    args_add(sbatch, job->script, NULL);
    args_append(sbatch, batch_arguments(batch));
}

/* sbatch gets the real script and options, so that Slurm judges all that the job asks for. */
static int estimate(void *context, const struct string_list *others, struct estimate *out,
                    struct error *error)
{
    const struct slurm_job *job = context;
    AUTO_FREE char *exclusion = others ? exclusion_of(job, others) : NULL;
    AUTO_ARGS struct args sbatch = {.failed = others && !exclusion};
    add_sbatch(&sbatch, job, TO_ESTIMATE, exclusion);
    return slurm_estimate(&sbatch, time_until(job->deadline), out, error);
}

/* Runs `PROGRAM VERB ID`. */
static int control_job(const struct slurm_job *job, const char *program, const char *verb,
                       struct error *error)
{
    AUTO_ARGS struct args args = {0};
    args_add(&args, program, verb, job->id, NULL);
    return coprocess_run(&args, slurm_filters, SLURM_SUBMIT_TIMEOUT, NULL, error);
}

/* Submits the job with no preference. The output and the exit status are sbatch's own. */
static int submit_anywhere(const struct slurm_job *job)
{
    AUTO_ARGS struct args sbatch = {0};
    pid_t pid = 0;
    int status = 0;
    add_sbatch(&sbatch, job, TO_RUN, NULL);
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
    int code = option(job, SBATCH_HOLD) ? 0 : control_job(job, "scontrol", "release", &error);
    if (code)
        reporter->say("job %s is still held; try 'scontrol release %s': %s", job->id, job->id,
                      show(error.text).text);
    else if (!reporter->quiet)
        reporter->say("%s.", show(job->preference.reason).text);
    preference_claim(&job->preference, job->submission);
    fprintf(reporter->out, "%s%s\n", option(job, SBATCH_PARSABLE) ? "" : "Submitted batch job ",
            job->id);
    (void)fflush(reporter->out);
    return code ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* sbatch prints "ID" or "ID;CLUSTER". Its other lines, such as a site's warnings, are passed on. */
static void take_id(struct slurm_job *job, const struct string_list *lines)
{
    for (size_t i = 0; i < lines->count; i++) {
        const char *line = lines->items[i];
        size_t digits = strspn(line, "0123456789");
        if (digits && (!line[digits] || line[digits] == ';'))
            snprintf(job->id, sizeof job->id, "%.*s", (int)digits, line);
        else
            job->submission->reporter.say("%s", show(line).text);
    }
}

/* Returns the exit status, or -EAGAIN if nothing is queued and the job is to go to any node. */
static int submit_preferring(struct slurm_job *job)
{
    const struct reporter *reporter = &job->submission->reporter;
    AUTO_ARGS struct args sbatch = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    struct error error;
    add_sbatch(&sbatch, job, TO_HOLD, job->exclusion);
    int code = coprocess_run_merged(&sbatch, NULL, SLURM_SUBMIT_TIMEOUT, &lines, &error);
    if (code == -ETIMEDOUT || (code && strstr(error.text, "timed out"))) {
        reporter->say("%s; see squeue for a held job before you try again.", show(error.text).text);
        return EXIT_FAILURE;
    }
    if (code) {
        if (!reporter->quiet)
            reporter->say("taking any node, as Slurm refuses the job on those with the data.");
        return -EAGAIN;
    }
    take_id(job, &lines);
    if (!*job->id) {
        reporter->say("sbatch gave no id; see squeue for a held job, and release it.");
        return EXIT_FAILURE;
    }
    if (slurm_submit_release(job->id, &job->batch.given, job->exclusion, job->preference.wait,
                             &error) == 0)
        return release_hold(job);
    reporter->say("taking any node, as this site forbids letting go of a preference: %s",
                  show(error.text).text);
    if (control_job(job, "scancel", "--quiet", &error) == 0)
        return -EAGAIN;
    reporter->say("job %s is held, and could not be cancelled: %s", job->id, show(error.text).text);
    return EXIT_FAILURE;
}

static int enqueue(struct slurm_job *job)
{
    const struct reporter *reporter = &job->submission->reporter;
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
    add_sbatch(&sbatch, job, job->exclusion ? TO_HOLD : TO_RUN, job->exclusion);
    AUTO_FREE char *command = args_quote(&sbatch);
    fprintf(out, "# %s.\n%s\n", show(job->preference.reason).text, command ? command : "");
    if (job->exclusion)
        fprintf(out, "# A job of one second lifts that exclusion after a wait of %s, and %s.\n",
                format_duration(job->preference.wait).text,
                option(job, SBATCH_HOLD) ? "the hold stays" : "the hold ends at once");
    fprintf(out, "# %s:\n", job->script);
    batch_write(&job->batch, job->submission->run, out);
}

/* Why no node can be preferred, or NULL. With one of these options, the user has chosen the nodes,
 * a wait could cost the job, or sbatch has more to do than to queue it. */
static const char *obstacle(const struct slurm_job *job)
{
    static const enum sbatch_option options[] = {SBATCH_NODELIST, SBATCH_NODEFILE,  SBATCH_CLUSTERS,
                                                 SBATCH_DEADLINE, SBATCH_TEST_ONLY, SBATCH_WAIT,
                                                 SBATCH_QUIET,    SBATCH_PREFER};
    const char *excluded = option(job, SBATCH_EXCLUDE);
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        if (option(job, options[i]))
            return sbatch_option_name(options[i]);
    if (job->batch.given.is_heterogeneous)
        return "the job's several components";
    return excluded && strchr(excluded, '/') ? "--exclude with a file" : NULL;
}

/* Sets the job's preference and its exclusion. Whatever goes wrong here, the job still runs. */
static void choose_nodes(struct slurm_job *job)
{
    struct preference *preference = &job->preference;
    const char *conflict = obstacle(job);
    const char *dependency = option(job, SBATCH_DEPENDENCY);
    job->deadline = time_now() + SLURM_QUERY_TIMEOUT;
    job->partitions = conflict ? NULL : slurm_open_partitions(&job->batch.given);
    const struct node_selection selection = {
        .partition = job->partitions ? job->partitions : option(job, SBATCH_PARTITION),
        .reservation = option(job, SBATCH_RESERVATION),
        .is_for_new_job = true,
    };
    AUTO(cluster_close) struct cluster cluster = {0};
    AUTO(string_list_clear) struct string_list excluded = {0};
    struct error error;
    if (conflict) {
        snprintf(preference->reason, PLACEMENT_REASON, "leaving the choice to Slurm, because of %s",
                 conflict);
        return;
    }
    if (cluster_open(&selection, &cluster, &error) < 0) {
        snprintf(preference->reason, PLACEMENT_REASON, "taking any node: %.800s", error.text);
        return;
    }
    if (option(job, SBATCH_EXCLUDE))
        (void)hostlist_expand(option(job, SBATCH_EXCLUDE), &excluded, &error);
    hostlist_sort(&excluded);
    const struct queue queue = {estimate, job, &excluded,
                                dependency && strpbrk(dependency, "123456789")};
    preference_find(&cluster, job->submission, &queue, preference);
    if (preference->nodes.count)
        job->exclusion = exclusion_of(job, &preference->others);
}

/* The script is a temporary file with no name, which sbatch inherits and reads through /dev/fd. */
int slurm_submit(const struct submission *submission, struct error *error)
{
    AUTO(slurm_job_free) struct slurm_job job = {.submission = submission};
    struct batch *batch = &job.batch;
    struct error cause;
    int code = batch_read(submission->sbatch_options, submission->command, batch, &cause);
    if (code ||
        (code = slurm_add_needs(&submission->needs, &batch->given, &batch->options, &cause)))
        return error_set(error, code, "cannot submit: %s", cause.text);
    AUTO_FCLOSE FILE *script = tmpfile();
    if (script)
        batch_write(batch, submission->run, script);
    if (!script || fflush(script) != 0)
        return error_set(error, -errno, "cannot write the job's script: %s", strerror(errno));
    snprintf(job.script, sizeof job.script, "/dev/fd/%d", fileno(script));
    choose_nodes(&job);
    if (!submission->dry_run)
        return enqueue(&job);
    snprintf(job.script, sizeof job.script, "SCRIPT");
    write_plan(&job, submission->reporter.out);
    return EXIT_SUCCESS;
}
