/* What the two ways of `hither submit` are given. Each returns the exit code. */
#pragma once

#include "settings/settings.h"

struct submission {
    const struct settings *settings;
    const struct string_list *data, *sbatch_options;
    char *const *words;     /* the command or the script, and its arguments */
    struct string_list run; /* this program, "run", its options and "--" */
    double wait;            /* seconds, or negative for the default */
    const char *log;
    bool dry_run, detach;
};

int submit_to_slurm(const struct submission *submission);
int submit_over_ssh(const struct submission *submission);

/* The far end of the latter: `hither agent tether Directory LOG NAME=VALUE... -- COMMAND...`, from
 * Directory on. LOG is empty unless the job is to be detached. */
int tether(char **words);
