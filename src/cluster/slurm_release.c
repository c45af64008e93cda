/* The tiny job that lifts another job's exclusion.
 *
 * It goes through a list of steps, each an option of sbatch that makes it wait: for the job's
 * --begin, for the jobs that it depends on, and last for the time that the nodes are worth. After
 * each step it submits itself again for the next, so there is only one of it at a time. Whatever
 * goes wrong, it lifts the exclusion early, which costs speed only.
 *
 * It does not copy the job's dependency, since it would then stay queued when that fails, or when
 * the job is cancelled. It waits for "that job has ended, or this one has started or was
 * cancelled". Slurm cannot mix "and" with "or", so each of the jobs is a step of its own. */
#include "cluster/sbatch.h"
#include "cluster/slurm.h"

#include <ctype.h>
#include <inttypes.h>

/* The type of dependency that is met no later than `type`, and cannot fail. NULL if there is none,
 * as for "singleton" and "aftercorr". */
static const char *sure_type(const char *type)
{
    static const char *const at_end[] = {"afterany", "afterok", "afternotok", "afterburstbuffer"};
    for (size_t i = 0; i < sizeof at_end / sizeof *at_end; i++)
        if (strcmp(type, at_end[i]) == 0)
            return "afterany";
    return strcmp(type, "after") == 0 ? "after" : NULL;
}

/* A dependency is a list of "TYPE:JOB:JOB", with "," for "and" or with "?" for "or". A bare job
 * stands for "afterany:JOB". */
static void add_dependency(struct args *steps, const char *id, const char *dependency)
{
    AUTO_FREE char *copy = strdup(dependency);
    AUTO_FREE char *choices = strchr(dependency, '?') ? strdup("") : NULL;
    for (char *rest = copy, *item; (item = strsep(&rest, ",?"));) {
        const char *type =
            isdigit((unsigned char)*item) ? "afterany" : sure_type(strsep(&item, ":"));
        if (choices && !type)
            return;
        for (const char *job; type && (job = strsep(&item, ":"));) {
            AUTO_FREE char *before = TAKE(choices);
            if (!before) {
                args_addf(steps, "--dependency=after:%s?%s:%s", id, type, job);
            } else if (asprintf(&choices, "%s?%s:%s", before, type, job) < 0) {
                choices = NULL;
                return;
            }
        }
    }
    if (choices)
        args_addf(steps, "--dependency=after:%s%s", id, choices);
}

/* The tiny job goes where the real one may go. */
static void add_sbatch(struct args *sbatch, const char *id, const struct sbatch_options *given)
{
    static const enum sbatch_option inherited[] = {SBATCH_PARTITION, SBATCH_ACCOUNT,
                                                   SBATCH_QOS,       SBATCH_RESERVATION,
                                                   SBATCH_WCKEY,     SBATCH_EXCLUDE};
    args_add(sbatch, "sbatch", "--time=1", "--mem=32M", "--chdir=/", "--output=/dev/null", NULL);
    args_addf(sbatch, "--job-name=" RELEASE_NAME "%s", id);
    for (size_t i = 0; i < sizeof inherited / sizeof *inherited; i++) {
        const char *value = given->values[inherited[i]];
        if (value && *value)
            args_addf(sbatch, "%s=%s", sbatch_option_name(inherited[i]), value);
    }
}

static void add_update(struct args *scontrol, const char *id, const char *exclusion)
{
    args_add(scontrol, "scontrol", "update", NULL);
    args_addf(scontrol, "JobId=%s", id);
    args_addf(scontrol, "ExcNodeList=%s", exclusion ? exclusion : "");
}

/* Its arguments are the steps that are left. squeue shows what the job still depends on, so a step
 * for any other job is skipped. Slurm refuses the update for what has started, which is fine. */
static bool write_script(FILE *out, const char *id, const struct args *sbatch,
                         const struct args *update)
{
    AUTO_FREE char *again = args_quote(sbatch);
    AUTO_FREE char *lift = args_quote(update);
    if (!again || !lift)
        return false;
    fprintf(out,
            "#!/bin/sh\n"
            "left=$(squeue -h -t pending -j %s -o %%E)\n"
            "case $left in '' | *failed*) set -- ;; esac\n"
            "for step do\n"
            "    shift\n"
            "    case $step in --dependency=*)\n"
            "        case $left in *\":${step##*:}\"*) ;; *) continue ;; esac ;;\n"
            "    esac\n"
            "    %s \"$step\" \"$0\" \"$@\" && exit\n"
            "    break\n"
            "done\n"
            "%s || true\n",
            id, again, lift);
    return fflush(out) == 0;
}

int slurm_submit_release(const char *id, const struct sbatch_options *given, const char *exclusion,
                         usec_t wait, struct error *error)
{
    /* Some sites forbid such updates. Setting the exclusion that the job has anyway finds out. */
    AUTO_ARGS struct args trial = {0};
    add_update(&trial, id, exclusion);
    int code = coprocess_run(&trial, NULL, SLURM_SUBMIT_TIMEOUT, NULL, error);
    if (code)
        return code;

    AUTO_ARGS struct args steps = {0};
    if (given->values[SBATCH_BEGIN]) /* first, since it may count from now */
        args_addf(&steps, "--begin=%s", given->values[SBATCH_BEGIN]);
    if (given->values[SBATCH_DEPENDENCY])
        add_dependency(&steps, id, given->values[SBATCH_DEPENDENCY]);
    args_addf(&steps, "--begin=now+%" PRIu64, wait / SECOND);

    AUTO_ARGS struct args sbatch = {0};
    AUTO_ARGS struct args update = {0};
    add_sbatch(&sbatch, id, given);
    add_update(&update, id, given->values[SBATCH_EXCLUDE]);
    AUTO_FCLOSE FILE *script = tmpfile();
    if (steps.failed || !script || !write_script(script, id, &sbatch, &update))
        return error_set(error, -EIO, "cannot write a script: %s", strerror(errno));
    args_add(&sbatch, steps.words.items[0], NULL);
    args_addf(&sbatch, "/dev/fd/%d", fileno(script));
    args_append(&sbatch, steps.words.items + 1);
    return coprocess_run(&sbatch, (const char *[]){"SBATCH_", "SQUEUE_", NULL},
                         SLURM_SUBMIT_TIMEOUT, NULL, error);
}
