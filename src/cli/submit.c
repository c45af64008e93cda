/* hither submit: runs a job where it will finish first. */
#include "cli/submit.h"

#include "cli/commands.h"
#include "cli/output.h"
#include "node/kernel.h"
#include "view/message.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct flags {
    struct string_list data, sbatch;
    char *log;
    uint64_t wait;
    bool dry_run, detach;
    struct output_flags output;
};

static bool has_sbatch(void)
{
    const char *dirs = getenv("PATH");
    for (size_t length; dirs && *dirs; dirs += length + (dirs[length] == ':')) {
        char path[PATH_MAX];
        length = strcspn(dirs, ":");
        snprintf(path, sizeof path, "%.*s/sbatch", (int)length, dirs);
        if (access(path, X_OK) == 0)
            return true;
    }
    return false;
}

static bool goes_by_ssh(const struct settings *settings)
{
    return settings->flagged & WITH(HOSTS) || !has_sbatch();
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
    if (!by_ssh && (flags->detach || flags->log))
        return "--detach and --log are for ssh; a batch job is detached anyway";
    return flags->log && !flags->detach ? "--log goes with --detach"
                                        : output_misuse(&flags->output);
}

/* Before a "--", the other words are more data, as from --data *.h5. */
static int command_submit(struct settings *settings)
{
    struct flags *flags = settings->flags;
    char self[PATH_MAX];
    struct submission submission = {
        settings,
        &flags->data,
        &flags->sbatch,
        settings->command,
        .wait = flags->wait == SETTING_UNSET ? -1 : (double)flags->wait / 1e6,
        flags->log,
        flags->dry_run,
        flags->detach};
    (void)kernel_link(self, sizeof self, "/proc/self/exe");
    bool fine = string_list_add(&submission.run, self) && string_list_add(&submission.run, "run") &&
                settings_pass_on(settings, &usage_run, "", &submission.run) &&
                string_list_add(&submission.run, "--");
    for (size_t i = 0; fine && i < settings->operands.count; i++)
        fine = string_list_add(&flags->data, settings->operands.items[i]);
    if (!fine)
        say("out of memory");
    int code = !fine                   ? EXIT_FAILURE
               : goes_by_ssh(settings) ? submit_over_ssh(&submission)
                                       : submit_to_slurm(&submission);
    string_list_clear(&submission.run);
    return code;
}

#define FIELD(name) offsetof(struct flags, name)

const struct usage usage_submit = {
    .name = "submit",
    .purpose = "run a job where its data is, through Slurm or ssh",
    .question = "Can the job go to its data?",
    .answer = "submit -d PATH -- COMMAND",
    .page = "data.md",
    .main = command_submit,
    .misuse = misuse,
    DEFAULTS(struct flags, .wait = SETTING_UNSET),
    .words = TAKES_SCRIPT,
    .shared = WITH_CACHE | WITH(RECHECK) | WITH(FROZEN) | WITH(PATH) | WITH(SKIP) | WITH(RECORD) |
              WITH(DEBUG_LOG) | WITH(HOSTS),
    .flags =
        (const struct setting[]){
            {"data", 'd', VALUE_TEXTS, "PATH", FIELD(data), "what the job reads (repeatable)"},
            {"wait", 0, VALUE_TIME, "TIME", FIELD(wait),
             "how long a node with the data is worth waiting for\n(default: about what fetching it "
             "would take)"},
            {"sbatch", 0, VALUE_TEXTS, "OPTION", FIELD(sbatch),
             "pass this word to sbatch (repeatable)"},
            {"detach", 0, VALUE_SWITCH, NULL, FIELD(detach),
             "over ssh: leave the job running, and return"},
            {"log", 0, VALUE_PLACE, "FILE", FIELD(log),
             "for its output (default: hither-HOST-TIME-ID.log)"},
            {"dry-run", 'n', VALUE_SWITCH, NULL, FIELD(dry_run),
             "show the choice, the reason and the command"},
            OUTPUT_OPTIONS(FIELD(output)),
            {0},
        },
    .examples = "hither submit --data /shared/particles -- python train.py\n"
                "hither submit --data /shared/particles -- --time=2:00:00 --mem 500M job.sh\n"
                "hither submit --hosts 'n[1-3]' --data /shared/tiles --detach -- ./job.sh",
    .synopsis = "hither submit --data PATH... [OPTION...] -- [SBATCH OPTION...] COMMAND...\n"
                "hither submit --data PATH [OPTION...] SCRIPT [ARGUMENT...]",
    .description =
        "Runs COMMAND or a batch SCRIPT under 'hither run' where it will finish first: on\n"
        "Slurm if sbatch is here and --hosts is not given, and otherwise over ssh.",
    .notes = "The job's id is printed as sbatch prints it.",
    .status = "On Slurm the exit status is sbatch's. Over ssh it is the job's, or 125 if no\n"
              "host could take it. It is 2 for a wrong command line.",
};
