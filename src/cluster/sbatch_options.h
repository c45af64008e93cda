/* Reads sbatch's options as sbatch does. It keeps the values of the few that concern hither. Of any
 * other it needs to know only whether the next word is its value, and asks sbatch that. */
#pragma once

#include "util/error.h"
#include "util/strings.h"

enum sbatch_option {
    OPTION_ACCOUNT,
    OPTION_BEGIN,
    OPTION_CLUSTERS,
    OPTION_CPUS_PER_GPU,
    OPTION_CPUS_PER_TASK,
    OPTION_DEADLINE,
    OPTION_DEPENDENCY,
    OPTION_EXCLUDE,
    OPTION_GPUS,
    OPTION_GPUS_PER_NODE,
    OPTION_GPUS_PER_SOCKET,
    OPTION_GPUS_PER_TASK,
    OPTION_GRES,
    OPTION_HOLD,
    OPTION_JOB_NAME,
    OPTION_MEM,
    OPTION_MEM_PER_CPU,
    OPTION_MEM_PER_GPU,
    OPTION_NODEFILE,
    OPTION_NODELIST,
    OPTION_PARSABLE,
    OPTION_PARTITION,
    OPTION_QOS,
    OPTION_QUIET,
    OPTION_RESERVATION,
    OPTION_TEST_ONLY,
    OPTION_TIME,
    OPTION_TIME_MIN,
    OPTION_WAIT,
    OPTION_WCKEY,
    OPTION_WRAP,
    SBATCH_OPTIONS
};

/* A later one overrides an earlier one. */
enum option_source { FROM_SCRIPT, FROM_ENVIRONMENT, FROM_COMMAND_LINE };

/* Starts as all zeros. */
struct sbatch_options {
    char *values[SBATCH_OPTIONS]; /* NULL if it is not given, and "" if it has no value */
    enum option_source sources[SBATCH_OPTIONS];
    bool is_heterogeneous; /* the job has several components, whose values are mixed here */
};

/* Reads the options at the start of `words`, which ends with NULL or is NULL. Returns the number of
 * words that they take up, or a negative errno. */
int sbatch_options_read(struct sbatch_options *options, char *const *words,
                        enum option_source source, struct error *error);

/* Reads the options that are set by variables, such as SBATCH_PARTITION. */
int sbatch_options_read_variables(struct sbatch_options *options, struct error *error);

void sbatch_options_free(struct sbatch_options *options);

/* The long name, as in "--partition". */
const char *sbatch_option_name(enum sbatch_option option);
