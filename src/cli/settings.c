#include "cli/settings.h"

#include "base/text.h"
#include "cli/config.h"
#include "cli/expand.h"
#include "view/message.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FLAG_STRENGTH = INT_MAX, VARIABLE_STRENGTH = INT_MAX - 1 };

/* getopt returns an option's letter, or this plus its place in the table. */
enum { FIRST_LONG_CODE = 256 };

struct flags {
    struct option words[OPTION_COUNT + 2];
    char letters[OPTION_COUNT + 4];
};

static int code_of(size_t index)
{
    return run_options[index].letter ? run_options[index].letter : FIRST_LONG_CODE + (int)index;
}

static const struct setting *option_with_code(int code)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (code_of(i) == code)
            return &run_options[i];
    return NULL;
}

static struct flags describe_flags(void)
{
    struct flags flags = {.letters = "+:h"}; /* stop at the command, and print nothing */
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const struct setting *option = &run_options[i];
        int argument = option->kind == VALUE_SWITCH ? optional_argument : required_argument;
        flags.words[i] = (struct option){option->name, argument, NULL, code_of(i)};
        flags.letters[strlen(flags.letters)] = option->letter;
    }
    flags.words[OPTION_COUNT] = (struct option){"help", optional_argument, NULL, 'h'};
    return flags;
}

static void refuse_flag(const char *argument)
{
    const char *start = argument + strspn(argument, "-");
    char name[64];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);
    const char *meant = option_resembling(name);
    if (meant)
        say("unknown option '%s'; did you mean '--%s'?", show(argument).text, meant);
    else
        say("unknown option '%s'; see 'hither run --help'", show(argument).text);
}

/* `value` is NULL if there was none. */
static bool set_flag(struct draft *draft, const struct setting *option, const char *value)
{
    char label[64];
    (void)snprintf(label, sizeof label, "--%s", option->name);
    if (!value && option->kind == VALUE_SWITCH)
        value = "yes";
    /* In `--cache $UNSET -- job`, getopt takes the "--" for the value. */
    if (!value || !*value || strncmp(value, "--", 2) == 0) {
        say("%s needs a value; see 'hither run --help'", label);
        return false;
    }
    return draft_set(draft, option, value, &(struct source){label, FLAG_STRENGTH, false});
}

/* Leaves `optind` at the command. */
static enum settings_outcome read_flags(struct draft *draft, int argc, char **argv)
{
    const struct flags flags = describe_flags();
    optind = 0; /* makes getopt start afresh */
    for (int at = 1;; at = optind) {
        int code = getopt_long(argc, argv, flags.letters, flags.words, NULL);
        if (code == -1)
            return SETTINGS_READY;
        if (code == 'h') {
            print_run_help();
            return SETTINGS_HELPED;
        }
        bool lacks_value = code == ':';
        const struct setting *option = option_with_code(lacks_value ? optopt : code);
        if (!option)
            refuse_flag(argv[at]);
        if (!option || !set_flag(draft, option, lacks_value ? NULL : optarg))
            return SETTINGS_BAD;
    }
}

static bool read_variable(struct draft *draft, const struct setting *option)
{
    char name[64];
    (void)snprintf(name, sizeof name, "HITHER_%s", option->name);
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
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
    if (optind >= argc) {
        say("no command to run; give one, as in 'hither run -- python train.py'");
        return SETTINGS_BAD;
    }
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (!read_variable(draft, &run_options[i]))
            return SETTINGS_BAD;
    return config_read_all(draft, VARIABLE_STRENGTH) ? SETTINGS_READY : SETTINGS_BAD;
}

enum settings_outcome settings_for_run(int argc, char **argv, struct settings *out, char ***command)
{
    *out = (struct settings){
        .cache_size = SETTING_UNSET,
        .cache_reserve = SETTING_UNSET,
        .recheck = SETTING_UNSET,
    };
    enum settings_outcome outcome = read_sources(&(struct draft){.settings = out}, argc, argv);
    if (outcome != SETTINGS_READY) {
        settings_free(out);
        return outcome;
    }
    if (!out->state)
        out->state = xdg_path("XDG_STATE_HOME", ".local/state", "hither");
    *command = argv + optind;
    return SETTINGS_READY;
}

void settings_free(struct settings *settings)
{
    free(settings->cache);
    free(settings->state);
    settings->cache = settings->state = NULL;
    string_list_clear(&settings->paths);
    string_list_clear(&settings->skips);
}
