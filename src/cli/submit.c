/* hither submit: runs a job where it will finish first. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/remote.h"
#include "cluster/locality.h"
#include "job/job.h"
#include "view/message.h"
#include "view/progress.h"

struct flags {
    struct string_list data, sbatch;
    char *log;
    usec_t wait;
    struct needs needs;
    bool dry_run, detach, background;
    struct output_flags output;
};

static bool goes_by_ssh(const struct settings *settings)
{
    return settings->flagged & WITH(HOSTS) || !slurm_is_installed();
}

static const char *misuse(const struct settings *settings)
{
    const struct flags *flags = settings->flags;
    bool by_ssh = goes_by_ssh(settings);
    if (!settings->command)
        return "nothing to run; give '-- COMMAND' or a batch script";
    if (!flags->data.count)
        return "say what the job reads, with --data PATH";
    if (by_ssh && !settings->hosts.count)
        return "sbatch is not installed here; name workstations with --hosts a,b";
    if (by_ssh && (flags->sbatch.count || **settings->command == '-'))
        return "sbatch's options do not go with ssh";
    if (string_list_has(&flags->data, "") || string_list_has(&settings->operands, ""))
        return "a path is empty";
    if (!by_ssh && (flags->detach || flags->background || flags->log))
        return "--detach, --background and --log are for ssh; a batch job is detached anyway";
    if (flags->detach && flags->background)
        return "--detach does not go with --background";
    return flags->log && !flags->detach && !flags->background
               ? "--log goes with --detach or --background"
               : output_misuse(&flags->output);
}

/* Each time that the hosts are asked has a line of its own, which goes when all have answered. */
static bool show_progress(void *context, const char *doing, size_t done, size_t all)
{
    struct progress *progress = context;
    if (done < all)
        return remote_show_progress(progress, doing, done, all);
    progress_clear(progress);
    progress->shown_at = 0;
    return true;
}

static int command_submit(struct settings *settings)
{
    struct flags *flags = settings->flags;
    bool by_ssh = goes_by_ssh(settings);
    int failure = by_ssh ? EXIT_HITHER_FAILED : EXIT_FAILURE;
    AUTO(locality_free) struct locality locality = {0};
    AUTO_ARGS struct args run = {0};
    AUTO_ARGS struct args data = {0};
    AUTO_ARGS struct args manifest = {0};
    struct progress progress = {.quiet = settings->quiet || flags->background};
    struct error error;
    remote_add_manifest_command(settings, &manifest);
    args_add_self(&run);
    args_add(&run, "run", NULL);
    settings_pass_on(settings, &usage_run, "", &run);
    args_add(&run, "--", NULL);
    args_append(&data, flags->data.items);
    args_append(&data, settings->operands.items); /* more data, as from --data *.h5 */
    if (run.failed || data.failed || manifest.failed) {
        say("out of memory");
        return failure;
    }
    if (!by_ssh && locality_find(&data.words, settings->state, NULL, &locality, &error) < 0)
        return fail_with(&error, failure);
    const struct submission job = {
        .command = settings->command,
        .run = run.words.items,
        .locality = &locality,
        .state = settings->state,
        .wait = flags->wait,
        .has_wait = flags->wait != SETTING_UNSET,
        .dry_run = flags->dry_run,
        .needs = flags->needs,
        .sbatch_options = flags->sbatch.items,
        .data = &data.words,
        .host_lists = &settings->hosts,
        .manifest_command = manifest.words.items,
        .variables = settings->variables.items,
        .log = flags->log,
        .detach = flags->detach,
        .background = flags->background,
        .progress = {show_progress, &progress},
        .reporter = {stdout, say, settings->quiet},
    };
    int status = (by_ssh ? &scheduler_ssh : &scheduler_slurm)->submit(&job, &error);
    return status < 0 ? fail_with(&error, failure) : status;
}

const struct usage usage_submit = {
    .name = "submit",
    .purpose = "run a job where its data is, through Slurm or ssh",
    .question = "Can the job go to its data?",
    .answer = "submit -d PATH -- COMMAND",
    .page = "submit.md",
    .main = command_submit,
    .misuse = misuse,
    DEFAULTS(struct flags, .wait = SETTING_UNSET,
             .needs = {NEED_UNSTATED, NEED_UNSTATED, NEED_UNSTATED}),
    .words = TAKES_SCRIPT,
    .shared = WITH_CACHE | WITH(RECHECK) | WITH(LOOKAHEAD) | WITH(FROZEN) | WITH(PATH) |
              WITH(SKIP) | WITH(WRITE_BACK) | WITH(RECORD) | WITH(DEBUG_LOG) | WITH(HOSTS),
    .flags =
        (const struct setting[]){
            {"data", 'd', VALUE_TEXTS, "PATH", FLAG(data), "what the job reads (repeatable)"},
            {"cpus", 0, VALUE_COUNT, "N", FLAG(needs.cpus), "the CPUs that it needs"},
            {"mem", 0, VALUE_MEMORY, "SIZE", FLAG(needs.memory), "the memory that it needs"},
            {"gpus", 0, VALUE_NUMBER, "N", FLAG(needs.gpus), "the GPUs that it needs"},
            {"wait", 0, VALUE_TIME, "TIME", FLAG(wait),
             "how long a node with the data is worth waiting for\n(default: about what fetching it "
             "would take)"},
            {"sbatch", 0, VALUE_TEXTS, "OPTION", FLAG(sbatch),
             "pass this word to sbatch (repeatable)"},
            {"detach", 0, VALUE_SWITCH, NULL, FLAG(detach),
             "over ssh: return once the job has started"},
            {"background", 0, VALUE_SWITCH, NULL, FLAG(background),
             "over ssh: return once the hosts have answered, and\nprint the id of a process that "
             "stands for the job"},
            {"log", 0, VALUE_PLACE, "FILE", FLAG(log),
             "for its output (default: hither-HOST-TIME-ID.log)"},
            {"dry-run", 'n', VALUE_SWITCH, NULL, FLAG(dry_run),
             "show the choice, the reason and the command"},
            OUTPUT_OPTIONS(FLAG(output)),
            {0},
        },
    .examples = "hither submit --data /shared/particles -- python train.py\n"
                "hither submit --data /shared/particles -- --time=2:00:00 --mem 500M job.sh\n"
                "hither submit --hosts 'n[1-3]' --data /shared/tiles --cpus 2 -- ./job.sh",
    .synopsis = "hither submit --data PATH... [OPTION...] -- [SBATCH OPTION...] COMMAND...\n"
                "hither submit --data PATH [OPTION...] SCRIPT [ARGUMENT...]",
    .description =
        "Runs COMMAND or a batch SCRIPT under 'hither run' where it will finish first: on\n"
        "Slurm if sbatch is here and --hosts is not given, and otherwise over ssh.",
    .notes = "On Slurm, the job's id is printed as sbatch prints it. Over ssh, the job waits\n"
             "until a host has the CPUs, memory and GPUs that it asks for.",
    .status = "On Slurm the exit status is sbatch's. Over ssh it is the job's, or 125 if no\n"
              "host could take it. It is 2 for a wrong command line.",
};
