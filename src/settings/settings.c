#include "settings/settings.h"

#include "node/kernel.h"
#include "settings/config.h"
#include "settings/suggest.h"
#include "util/expand.h"
#include "util/text.h"
#include "view/message.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FLAG_STRENGTH = INT_MAX, VARIABLE_STRENGTH = INT_MAX - 1 };

/* getopt returns an option's letter, or this plus its place in the table. */
enum { FIRST_LONG_CODE = 256 };

struct flags {
    const struct usage *usage;
    const struct setting *options[USAGE_MAX_OPTIONS];
    size_t count;
    struct option words[USAGE_MAX_OPTIONS + 2];
    char letters[2 * USAGE_MAX_OPTIONS + 4];
};

static const struct setting *option_with_code(const struct flags *flags, int code)
{
    for (size_t i = 0; i < flags->count; i++)
        if (flags->words[i].val == code)
            return flags->options[i];
    return NULL;
}

static struct flags describe_flags(const struct usage *usage)
{
    struct flags flags = {usage, .letters = "+:h"}; /* stop at other words, and print nothing */
    flags.count = usage_options(usage, flags.options);
    for (size_t i = 0; i < flags.count; i++) {
        const struct setting *option = flags.options[i];
        bool valued = option->kind != VALUE_SWITCH;
        flags.words[i] =
            (struct option){option->name, valued ? required_argument : optional_argument, NULL,
                            option->letter ? option->letter : FIRST_LONG_CODE + (int)i};
        if (option->letter)
            sprintf(flags.letters + strlen(flags.letters), "%c%s", option->letter,
                    valued ? ":" : "");
    }
    flags.words[flags.count] = (struct option){"help", optional_argument, NULL, 'h'};
    return flags;
}

static void refuse_flag(const struct flags *flags, const char *argument, bool after_operand)
{
    const char *start = argument + strspn(argument, "-");
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    struct suggestion meant = {.typed = name};
    for (const struct option *word = flags->words; word->name; word++)
        suggestion_offer(&meant, word->name);
    if (meant.best)
        say("unknown option '%s'; did you mean '--%s'?", show(argument).text, meant.best);
    else if (after_operand && flags->usage->words == TAKES_BOTH)
        say("unknown option '%s'; a command to run goes after '--'", show(argument).text);
    else
        usage_refuse(flags->usage, "unknown option '%s'", show(argument).text);
}

/* `value` is NULL if there was none. */
static bool set_flag(struct draft *draft, const struct setting *option, const char *value)
{
    char label[64];
    (void)snprintf(label, sizeof label, "--%s", option->name);
    if (!value && option->kind == VALUE_SWITCH)
        value = "yes";
    /* In `--cache $UNSET -- job`, getopt takes the "--" for the value. */
    if (!value || !*value ||
        (option->kind == VALUE_TEXTS ? strcmp(value, "--") : strncmp(value, "--", 2)) == 0) {
        usage_refuse(draft->settings->usage, "%s needs a value", label);
        return false;
    }
    return draft_set(draft, option, value, &(struct source){label, FLAG_STRENGTH, false}) &&
           string_list_addf(&draft->settings->given, "%s=%s", label, value);
}

static bool add_operand(struct settings *settings, const char *word)
{
    bool added = string_list_add(&settings->operands, word);
    if (!added)
        say("out of memory");
    return added;
}

/* Takes the words from `optind` on, where the options have ended. */
static bool read_rest(struct settings *settings, int argc, char **argv, bool after_dashes)
{
    const struct usage *usage = settings->usage;
    while (usage->words == TAKES_OPERANDS && optind < argc)
        if (!add_operand(settings, argv[optind++]))
            return false;
    if (optind < argc) {
        settings->command = argv + optind;
    } else if (usage->words == TAKES_COMMAND || (usage->words == TAKES_BOTH && after_dashes)) {
        say("no command to run; give one, as in 'hither %s -- python train.py'", usage->name);
        return false;
    }
    return true;
}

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

static enum settings_outcome read_flags(struct draft *draft, int argc, char **argv)
{
    struct settings *settings = draft->settings;
    const struct flags flags = describe_flags(settings->usage);
    optind = 0; /* makes getopt start afresh */
    for (int at = 1;; at = optind) {
        int code = getopt_long(argc, argv, flags.letters, flags.words, NULL);
        if (code == 'h') {
            usage_print_help(flags.usage);
            return SETTINGS_HELPED;
        }
        if (code == -1 && (optind > at || at >= argc || starts_command(flags.usage, argv + optind)))
            return read_rest(settings, argc, argv, optind > at) ? SETTINGS_READY : SETTINGS_BAD;
        if (code == -1) {
            if (!add_operand(settings, argv[optind++]))
                return SETTINGS_BAD;
            continue;
        }
        bool lacks_value = code == ':';
        const struct setting *option = option_with_code(&flags, lacks_value ? optopt : code);
        if (!option)
            refuse_flag(&flags, argv[at], settings->operands.count > 0);
        if (!option || !set_flag(draft, option, lacks_value ? NULL : optarg))
            return SETTINGS_BAD;
    }
}

static bool read_variable(struct draft *draft, const struct setting *option)
{
    const struct variable_name variable = option_variable(option);
    const char *name = variable.text;
    const char *value = getenv(name);
    if (!value)
        return true;
    char *items = strdup(value);
    bool fine = items != NULL;
    if (!fine)
        say("%s: out of memory", name);
    for (char *rest = items; fine && rest;) {
        const char *item = strsep(&rest, option_is_list(option) ? ":" : "");
        if (*item)
            fine = draft_set(draft, option, item, &(struct source){name, VARIABLE_STRENGTH, false});
    }
    free(items);
    return fine;
}

static enum settings_outcome read_sources(struct draft *draft, int argc, char **argv)
{
    enum settings_outcome outcome = read_flags(draft, argc, argv);
    if (outcome != SETTINGS_READY)
        return outcome;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        draft->settings->flagged |= (unsigned)(draft->strength[i] > 0) << i;
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (!read_variable(draft, &shared_options[i]))
            return SETTINGS_BAD;
    if (draft->settings->usage->shared == WITH(QUIET)) /* `probe` must work with a dead home */
        return SETTINGS_READY;
    return config_read_all(draft, VARIABLE_STRENGTH) ? SETTINGS_READY : SETTINGS_BAD;
}

enum settings_outcome settings_read(const struct usage *usage, int argc, char **argv, void *flags,
                                    struct settings *out)
{
    *out = (struct settings){
        .cache_size = SETTING_UNSET,
        .cache_reserve = SETTING_UNSET,
        .recheck = SETTING_UNSET,
        .usage = usage,
        .flags = flags,
    };
    enum settings_outcome outcome =
        read_sources(&(struct draft){.settings = out, .ignored = ~usage->shared}, argc, argv);
    if (outcome != SETTINGS_READY)
        settings_free(out);
    else if (!out->state)
        out->state = xdg_path("XDG_STATE_HOME", ".local/state", "hither");
    return outcome;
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
}

bool settings_pass_on(const struct settings *settings, const struct usage *usage,
                      const char *except, struct string_list *words)
{
    const struct setting *options[USAGE_MAX_OPTIONS];
    size_t count = usage_options(usage, options);
    for (size_t i = 0; i < settings->given.count; i++) {
        const char *name = settings->given.items[i] + strlen("--");
        for (size_t j = 0; j < count; j++) {
            char spaced[64];
            size_t length = (size_t)snprintf(spaced, sizeof spaced, " %s ", options[j]->name) - 2;
            if (strncmp(name, options[j]->name, length) == 0 && name[length] == '=' &&
                !strstr(except, spaced) && !string_list_add(words, settings->given.items[i]))
                return false;
        }
    }
    return true;
}
