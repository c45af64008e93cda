/* Reads sbatch's options as sbatch does. It keeps the values of the few that concern hither. Of any
 * other it needs to know only whether the next word is its value, and asks sbatch that. */
#pragma once

#include "util/error.h"
#include "util/strings.h"

enum sbatch_option {
    SBATCH_ACCOUNT,
    SBATCH_BEGIN,
    SBATCH_CLUSTERS,
    SBATCH_CPUS_PER_GPU,
    SBATCH_CPUS_PER_TASK,
    SBATCH_DEADLINE,
    SBATCH_DEPENDENCY,
    SBATCH_EXCLUDE,
    SBATCH_GPUS,
    SBATCH_GPUS_PER_NODE,
    SBATCH_GPUS_PER_SOCKET,
    SBATCH_GPUS_PER_TASK,
    SBATCH_GRES,
    SBATCH_HOLD,
    SBATCH_JOB_NAME,
    SBATCH_MEM,
    SBATCH_MEM_PER_CPU,
    SBATCH_MEM_PER_GPU,
    SBATCH_NODEFILE,
    SBATCH_NODELIST,
    SBATCH_PARSABLE,
    SBATCH_PARTITION,
    SBATCH_PREFER,
    SBATCH_QOS,
    SBATCH_QUIET,
    SBATCH_RESERVATION,
    SBATCH_TEST_ONLY,
    SBATCH_TIME,
    SBATCH_TIME_MIN,
    SBATCH_WAIT,
    SBATCH_WCKEY,
    SBATCH_WRAP,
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
