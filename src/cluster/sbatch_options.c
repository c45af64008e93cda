#include "cluster/sbatch_options.h"

#include "cluster/slurm.h"
#include "util/text.h"

static const struct {
    const char *name;
    char letter;
    const char *variables[2];
} known[SBATCH_OPTIONS] = {
    [SBATCH_ACCOUNT] = {"--account", 'A', {"SBATCH_ACCOUNT"}},
    [SBATCH_BEGIN] = {"--begin", 'b', {0}},
    [SBATCH_CLUSTERS] = {"--clusters", 'M', {"SBATCH_CLUSTERS", "SLURM_CLUSTERS"}},
    [SBATCH_CPUS_PER_GPU] = {"--cpus-per-gpu", 0, {"SBATCH_CPUS_PER_GPU"}},
    [SBATCH_CPUS_PER_TASK] = {"--cpus-per-task", 'c', {0}},
    [SBATCH_DEADLINE] = {"--deadline", 0, {0}},
    [SBATCH_DEPENDENCY] = {"--dependency", 'd', {0}},
    [SBATCH_EXCLUDE] = {"--exclude", 'x', {0}},
    [SBATCH_GPUS] = {"--gpus", 'G', {"SBATCH_GPUS"}},
    [SBATCH_GPUS_PER_NODE] = {"--gpus-per-node", 0, {"SBATCH_GPUS_PER_NODE"}},
    [SBATCH_GPUS_PER_SOCKET] = {"--gpus-per-socket", 0, {"SBATCH_GPUS_PER_SOCKET"}},
    [SBATCH_GPUS_PER_TASK] = {"--gpus-per-task", 0, {"SBATCH_GPUS_PER_TASK"}},
    [SBATCH_GRES] = {"--gres", 0, {"SBATCH_GRES"}},
    [SBATCH_HOLD] = {"--hold", 'H', {0}},
    [SBATCH_JOB_NAME] = {"--job-name", 'J', {"SBATCH_JOB_NAME"}},
    [SBATCH_MEM] = {"--mem", 0, {"SBATCH_MEM_PER_NODE"}},
    [SBATCH_MEM_PER_CPU] = {"--mem-per-cpu", 0, {"SBATCH_MEM_PER_CPU"}},
    [SBATCH_MEM_PER_GPU] = {"--mem-per-gpu", 0, {"SBATCH_MEM_PER_GPU"}},
    [SBATCH_NODEFILE] = {"--nodefile", 'F', {0}},
    [SBATCH_NODELIST] = {"--nodelist", 'w', {0}},
    [SBATCH_PARSABLE] = {"--parsable", 0, {0}},
    [SBATCH_PARTITION] = {"--partition", 'p', {"SBATCH_PARTITION"}},
    [SBATCH_PREFER] = {"--prefer", 0, {0}},
    [SBATCH_QOS] = {"--qos", 'q', {"SBATCH_QOS"}},
    [SBATCH_QUIET] = {"--quiet", 'Q', {0}},
    [SBATCH_RESERVATION] = {"--reservation", 0, {"SBATCH_RESERVATION"}},
    [SBATCH_TEST_ONLY] = {"--test-only", 0, {0}},
    [SBATCH_TIME] = {"--time", 't', {"SBATCH_TIMELIMIT"}},
    [SBATCH_TIME_MIN] = {"--time-min", 0, {0}},
    [SBATCH_WAIT] = {"--wait", 'W', {"SBATCH_WAIT"}},
    [SBATCH_WCKEY] = {"--wckey", 0, {"SBATCH_WCKEY"}},
    [SBATCH_WRAP] = {"--wrap", 0, {0}},
};

/* sbatch is not asked about these letters. The value of -k is optional, so it can only be joined to
 * it. */
static const char plain_letters[] = "hHOQsvVW";
static const char value_letters[] = "aAbBcCdDeFGiJLmMnNopqStwx";

const char *sbatch_option_name(enum sbatch_option option)
{
    return known[option].name;
}

/* These two give SBATCH_OPTIONS for an option that does not concern hither. As in getopt, a name
 * may be cut short. sbatch refuses one that is then ambiguous. */
static enum sbatch_option find_name(const char *word)
{
    size_t length = strcspn(word, "=");
    enum sbatch_option found = SBATCH_OPTIONS;
    for (enum sbatch_option i = 0; i < SBATCH_OPTIONS; i++)
        if (strncmp(word, known[i].name, length) == 0 &&
            (found == SBATCH_OPTIONS || !known[i].name[length]))
            found = i;
    return found;
}

static enum sbatch_option find_letter(char letter)
{
    enum sbatch_option i = 0;
    while (i < SBATCH_OPTIONS && known[i].letter != letter)
        i++;
    return i;
}

/* Returns 1 if `option` takes the next word, and 0 if not. sbatch prints its version only if the
 * option has left "--version" alone. Otherwise it has an empty script, and --test-only besides, so
 * it queues nothing. */
static int takes_value(const char *option, struct error *error)
{
    AUTO_ARGS struct args sbatch = {0};
    AUTO(string_list_clear) struct string_list lines = {0};
    args_add(&sbatch, "sbatch", "--test-only", option, "--version", NULL);
    int code = coprocess_run_merged(&sbatch, NULL, SLURM_SUBMIT_TIMEOUT, &lines, error);
    if (code && code != -EIO)
        return code;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        if (!code && (starts_with(line, "slurm") || starts_with(line, "Usage:")))
            return 0;
        if (i && starts_with(line, "Try \"sbatch --help\"")) /* unknown, or ambiguous */
            return error_set(error, -EINVAL, "%.800s", lines.items[i - 1]);
    }
    return 1;
}

static int set(struct sbatch_options *options, enum sbatch_option option, const char *value,
               enum option_source source, struct error *error)
{
    if (option == SBATCH_WRAP)
        return error_set(error, -EINVAL, "give the command itself, not --wrap");
    if (option == SBATCH_OPTIONS || source < options->sources[option])
        return 0;
    free(options->values[option]);
    options->sources[option] = source;
    options->values[option] = strdup(value);
    return options->values[option] ? 0 : error_set(error, -ENOMEM, "out of memory");
}

/* Sets an option to `words[1]`, and returns 2. */
static int set_to_next(struct sbatch_options *options, enum sbatch_option option,
                       char *const *words, enum option_source source, struct error *error)
{
    if (!words[1])
        return error_set(error, -EINVAL, "sbatch's %.200s needs a value", *words);
    int code = set(options, option, words[1], source, error);
    return code ? code : 2;
}

/* These two read the option in `words[0]`, and return the number of words that it takes up. A
 * script's lines have no operands, so there a word that is no option must be a value. */
static int read_name(struct sbatch_options *options, char *const *words, enum option_source source,
                     struct error *error)
{
    enum sbatch_option option = find_name(*words);
    const char *joined = strchr(*words, '=');
    int code = 0;
    if (!joined && source == FROM_SCRIPT && words[1] && !strchr("-:", *words[1]))
        code = 1;
    else if (!joined)
        code = takes_value(*words, error);
    if (code > 0)
        return set_to_next(options, option, words, source, error);
    if (!code)
        code = set(options, option, joined ? joined + 1 : "", source, error);
    return code ? code : 1;
}

static int read_letters(struct sbatch_options *options, char *const *words,
                        enum option_source source, struct error *error)
{
    for (const char *at = *words + 1; *at && *at != 'k'; at++) {
        int has_value = strchr(value_letters, *at) != NULL;
        if (!has_value && !strchr(plain_letters, *at) &&
            (has_value = takes_value((char[]){'-', *at, '\0'}, error)) < 0)
            return has_value;
        if (has_value && !at[1])
            return set_to_next(options, find_letter(*at), words, source, error);
        int code = set(options, find_letter(*at), has_value ? at + 1 : "", source, error);
        if (code || has_value)
            return code ? code : 1;
    }
    return 1;
}

int sbatch_options_read(struct sbatch_options *options, char *const *words,
                        enum option_source source, struct error *error)
{
    int count = 0;
    for (int taken = 0; words && words[count]; count += taken) {
        const char *word = words[count];
        if (strcmp(word, ":") == 0) {
            options->is_heterogeneous = true;
            taken = 1;
        } else if (*word != '-' || !word[1] || strcmp(word, "--") == 0) {
            break;
        } else {
            taken =
                (word[1] == '-' ? read_name : read_letters)(options, words + count, source, error);
        }
        if (taken < 0)
            return taken;
    }
    return count;
}

int sbatch_options_read_variables(struct sbatch_options *options, struct error *error)
{
    int code = 0;
    for (enum sbatch_option i = 0; i < SBATCH_OPTIONS; i++)
        for (size_t j = 0; !code && j < 2 && known[i].variables[j]; j++) {
            const char *value = getenv(known[i].variables[j]);
            code = value ? set(options, i, value, FROM_ENVIRONMENT, error) : 0;
        }
    return code;
}

void sbatch_options_free(struct sbatch_options *options)
{
    for (size_t i = 0; i < SBATCH_OPTIONS; i++)
        free(options->values[i]);
    *options = (struct sbatch_options){0};
}
