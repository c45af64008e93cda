#include "cli/options.h"

#include "cli/settings.h"
#include "cli/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define FIELD(name) offsetof(struct settings, name)

const struct setting run_options[OPTION_COUNT] = {
    {"cache", 0, VALUE_PLACE, FIELD(cache),
     "keep the cache in DIR\n"
     "(default: on the best local disk, else in RAM)"},
    {"cache-size", 0, VALUE_SIZE, FIELD(cache_size),
     "the most that the cache may hold (default: half of the\n"
     "disk's room; in RAM, a tenth of the job's memory limit)"},
    {"cache-reserve", 0, VALUE_SIZE, FIELD(cache_reserve),
     "free space that the cache never takes\n"
     "(default: a tenth of the disk, at most 20 GB)"},
    {"recheck", 0, VALUE_INTERVAL, FIELD(recheck),
     "how soon a change made outside the run must show;\n"
     "0: at every open; never: the inputs are frozen"},
    {"path", 0, VALUE_FOLDERS, FIELD(paths),
     "treat DIR as remote whatever its mount says (repeatable)"},
    {"skip", 0, VALUE_GLOBS, FIELD(skips), "leave matching files alone (repeatable)"},
    {"state", 0, VALUE_PLACE, FIELD(state),
     "keep notes on earlier runs in DIR\n"
     "(default: ~/.local/state/hither)"},
    {"quiet", 'q', VALUE_SWITCH, FIELD(quiet), "print no summary"},
};

static bool is_spelling_of(const char *typed, const char *name)
{
    for (; *name; typed++, name++)
        if ((*typed == '_' ? '-' : tolower((unsigned char)*typed)) != *name)
            return false;
    return !*typed;
}

const struct setting *option_named(const char *name)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (is_spelling_of(name, run_options[i].name))
            return &run_options[i];
    return NULL;
}

const char *option_resembling(const char *typed)
{
    struct suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < OPTION_COUNT; i++)
        suggestion_offer(&suggestion, run_options[i].name);
    return suggestion.best;
}

bool option_is_list(const struct setting *option)
{
    return option->kind == VALUE_FOLDERS || option->kind == VALUE_GLOBS;
}

static void print_option(const struct setting *option)
{
    enum { HELP_COLUMN = 24 };
    static const char *const placeholders[] = {
        [VALUE_SWITCH] = "",    [VALUE_SIZE] = " SIZE",   [VALUE_INTERVAL] = " TIME",
        [VALUE_PLACE] = " DIR", [VALUE_FOLDERS] = " DIR", [VALUE_GLOBS] = " GLOB",
    };
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
    column += printf("--%s%s", option->name, placeholders[option->kind]);
    for (const char *line = option->help; *line; column = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", HELP_COLUMN - column, "", length, line);
        line += line[length] ? length + 1 : length;
    }
}

void print_run_help(void)
{
    puts("Examples:\n"
         "  hither run -- python train.py\n"
         "  hither run --cache /nvme/me --cache-size 500G -- ./refine particles.star\n"
         "  hither run --recheck never --skip '*.log' -- ./pipeline.sh\n"
         "\n"
         "Usage: hither run [OPTION...] [--] COMMAND [ARGUMENT...]\n"
         "\n"
         "Runs COMMAND, and serves what it reads on shared storage from this node.\n"
         "\n"
         "Options:");
    for (size_t i = 0; i < OPTION_COUNT; i++)
        print_option(&run_options[i]);
    print_option(&(struct setting){.name = "help", .letter = 'h', .help = "print this help"});
    puts("\n"
         "A SIZE is like 500G, 1.5TB or 200GiB, and a TIME like 90s, 10m or 1:30:00.\n"
         "An option that is not given comes from a variable such as HITHER_CACHE_SIZE,\n"
         "else from ~/.config/hither/config.ini, else from /etc/hither/config.ini.\n"
         "\n"
         "The exit status is COMMAND's, or 128+N if signal N ended it. It is 125 if hither\n"
         "failed, 126 if COMMAND cannot be run, and 127 if it was not found.");
}
