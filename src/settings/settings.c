#include "settings/settings.h"

#include "cluster/coprocess.h"
#include "node/kernel.h"
#include "settings/sources.h"
#include "settings/suggest.h"
#include "util/cleanup.h"
#include "util/paths.h"
#include "util/text.h"

#include <getopt.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLAG_PRIORITY = INT_MAX, VARIABLE_PRIORITY = INT_MAX - 1 };

/* getopt returns an option's letter, or this plus its place in the table. */
enum { FIRST_LONG_CODE = 256 };

/* A command's options, in the form that getopt_long takes. */
struct flags {
    const struct usage *usage;
    struct option_list options;
    struct option words[USAGE_MAX_OPTIONS + 1];
    char letters[2 * USAGE_MAX_OPTIONS + 4];
};

static const struct setting *option_with_code(const struct flags *flags, int code)
{
    for (size_t i = 0; i < flags->options.count; i++)
        if (flags->words[i].val == code)
            return flags->options.items[i];
    return NULL;
}

/* The "+:" has getopt stop at other words, and print nothing. */
static struct flags describe_flags(const struct usage *usage)
{
    struct flags flags = {usage, usage_options(usage), .letters = "+:"};
    for (size_t i = 0; i < flags.options.count; i++) {
        const struct setting *option = flags.options.items[i];
        bool valued = option->kind != VALUE_SWITCH;
        flags.words[i] =
            (struct option){option->name, valued ? required_argument : optional_argument, NULL,
                            option->letter ? option->letter : FIRST_LONG_CODE + (int)i};
        if (option->letter)
            sprintf(flags.letters + strlen(flags.letters), "%c%s", option->letter,
                    valued ? ":" : "");
    }
    return flags;
}

static int refuse_flag(const struct flags *flags, const char *argument, bool after_operand,
                       struct error *error)
{
    const char *start = argument + strspn(argument, "-");
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    struct suggestion meant = {.typed = name};
    for (const struct option *word = flags->words; word->name; word++)
        suggestion_offer(&meant, word->name);
    if (meant.best)
        return error_set(error, -EINVAL, "unknown option '%.400s'; did you mean '--%s'?", argument,
                         meant.best);
    if (after_operand && flags->usage->words == TAKES_BOTH)
        return error_set(error, -EINVAL,
                         "unknown option '%.400s'; a command to run goes after '--'", argument);
    return error_set(error, -EINVAL, "unknown option '%.400s'" SEE_HELP, argument,
                     flags->usage->name);
}

static int out_of_memory(struct error *error)
{
    return error_set(error, -ENOMEM, "out of memory");
}

/* `value` is NULL if there was none. */
static int set_flag(struct draft *draft, const struct setting *option, const char *value,
                    struct error *error)
{
    char label[64];
    (void)snprintf(label, sizeof label, "--%s", option->name);
    if (!value && option->kind == VALUE_SWITCH)
        value = "yes";
    /* In `--cache $UNSET -- job`, getopt takes the "--" for the value. */
    if (!value || !*value ||
        (option->kind == VALUE_TEXTS ? strcmp(value, "--") : strncmp(value, "--", 2)) == 0)
        return error_set(error, -EINVAL, "%s needs a value" SEE_HELP, label,
                         draft->settings->usage->name);
    if (!string_list_addf(&draft->settings->given, "%s=%s", label, value))
        return out_of_memory(error);
    return draft_set(draft, option, value, &(struct source){label, FLAG_PRIORITY, false}, error);
}

/* Takes the words that follow the options. */
static int read_rest(struct settings *settings, char **words, bool after_dashes,
                     struct error *error)
{
    const struct usage *usage = settings->usage;
    for (; usage->words == TAKES_OPERANDS && *words; words++)
        if (!string_list_add(&settings->operands, *words))
            return out_of_memory(error);
    if (*words)
        settings->command = words;
    else if (usage->words == TAKES_COMMAND || (usage->words == TAKES_BOTH && after_dashes))
        return error_set(error, -EINVAL,
                         "no command to run; give one, as in 'hither %s -- python train.py'",
                         usage->name);
    return 0;
}

/* Whether a word that is no option starts the user's command, or else is an operand. */
static bool starts_command(const struct usage *usage, char *const *words)
{
    char start[3];
    struct stat st;
    if (usage->words != TAKES_SCRIPT)
        return usage->words == TAKES_COMMAND;
    if (stat(*words, &st) == 0 && S_ISREG(st.st_mode) &&
        kernel_read(start, sizeof start, "%s", *words) > 0 && strcmp(start, "#!") == 0)
        return true;
    while (*words && strcmp(*words, "--") != 0)
        words++;
    return !*words;
}

static int read_flags(struct draft *draft, int argc, char **argv, struct error *error)
{
    struct settings *settings = draft->settings;
    const struct flags flags = describe_flags(settings->usage);
    int code = 0;
    optind = 0; /* makes getopt start afresh */
    for (int at = 1; !code; at = optind) {
        int found = getopt_long(argc, argv, flags.letters, flags.words, NULL);
        bool lacks_value = found == ':';
        const struct setting *option = option_with_code(&flags, lacks_value ? optopt : found);
        if (found == 'h')
            code = SETTINGS_HELP;
        else if (option)
            code = set_flag(draft, option, lacks_value ? NULL : optarg, error);
        else if (found != -1)
            code = refuse_flag(&flags, argv[at], settings->operands.count > 0, error);
        else if (optind > at || at >= argc || starts_command(flags.usage, argv + optind))
            return read_rest(settings, argv + optind, optind > at, error);
        else if (!string_list_add(&settings->operands, argv[optind++]))
            code = out_of_memory(error);
    }
    return code;
}

static int read_variable(struct draft *draft, const struct setting *option, struct error *error)
{
    const struct variable_name name = option_variable(option);
    const struct source source = {name.text, VARIABLE_PRIORITY, false};
    const char *value = getenv(name.text);
    if (!value)
        return 0;
    AUTO_FREE char *items = strdup(value);
    if (!items || !string_list_addf(&draft->settings->variables, "%s=%s", name.text, value))
        return out_of_memory(error);
    int code = 0;
    for (char *rest = items; !code && rest;) {
        const char *item = strsep(&rest, option_is_list(option) ? ":" : "");
        if (*item)
            code = draft_set(draft, option, item, &source, error);
    }
    return code;
}

int settings_read(struct settings *settings, int argc, char **argv, struct error *error)
{
    struct draft draft = {.settings = settings,
                          .ignored = ~(settings->usage->shared | settings->usage->consulted),
                          .forgiven = settings->usage->consulted};
    settings->cache_size = settings->cache_reserve = settings->recheck = SETTING_UNSET;
    int code = read_flags(&draft, argc, argv, error);
    for (size_t i = 0; i < OPTION_COUNT; i++)
        settings->flagged |= (unsigned)(draft.priority[i] > 0) << i;
    for (size_t i = 0; !code && i < OPTION_COUNT; i++)
        code = read_variable(&draft, &shared_options[i], error);
    /* A command that shares only --quiet reads no file, so that `probe` works when home hangs. */
    if (!code && settings->usage->shared != WITH(QUIET))
        code = config_read_all(&draft, VARIABLE_PRIORITY, error);
    if (!code && !settings->state)
        settings->state = xdg_path("XDG_STATE_HOME", ".local/state", "hither");
    return code;
}

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        value_clear(&shared_options[i], settings);
    const struct setting *flag = settings->flags ? settings->usage->flags : NULL;
    for (; flag && flag->name; flag++)
        value_clear(flag, settings);
    string_list_clear(&settings->operands);
    string_list_clear(&settings->given);
    string_list_clear(&settings->variables);
}

void settings_pass_on(const struct settings *settings, const struct usage *usage,
                      const char *except, struct args *args)
{
    struct option_list options = usage_options(usage);
    for (size_t i = 0; i < settings->given.count; i++) {
        const char *name = settings->given.items[i] + strlen("--");
        for (size_t j = 0; j < options.count; j++) {
            char spaced[64];
            const char *taken = options.items[j]->name;
            snprintf(spaced, sizeof spaced, " %s ", taken);
            if (starts_with(name, taken) && name[strlen(taken)] == '=' && !strstr(except, spaced))
                args_add(args, settings->given.items[i], NULL);
        }
    }
}
