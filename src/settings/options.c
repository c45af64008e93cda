#include "settings/options.h"

#include "settings/settings.h"
#include "settings/suggest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define FIELD(name) offsetof(struct settings, name)

/* clang-format off */
const struct setting shared_options[OPTION_COUNT] = {
    [OPTION_CACHE] = {"cache", 0, VALUE_PLACE, "DIR", FIELD(cache),
        "the folder that holds the cache\n"
        "(default: on the best local disk, else in RAM)"},
    [OPTION_CACHE_SIZE] = {"cache-size", 0, VALUE_SIZE, "SIZE", FIELD(cache_size),
        "the most that the cache may hold (default: half of the\n"
        "disk's room; in RAM, a tenth of the job's memory limit)"},
    [OPTION_CACHE_RESERVE] = {"cache-reserve", 0, VALUE_SIZE, "SIZE", FIELD(cache_reserve),
        "free space that the cache never takes\n"
        "(default: a tenth of the disk, at most 20 GB)"},
    [OPTION_RECHECK] = {"recheck", 0, VALUE_INTERVAL, "TIME", FIELD(recheck),
        "how soon a change to a file from outside must show;\n"
        "0: at every open; never: in the next run\n"
        "(default: as soon as the job can know of it)"},
    [OPTION_LOOKAHEAD] = {"lookahead", 0, VALUE_LOOKAHEAD, "MODE", FIELD(lookahead),
        "on: predict the job's reads and fetch them ahead;\n"
        "off: predict nothing (default: on)"},
    [OPTION_FROZEN] = {"frozen", 0, VALUE_TREES, "DIR", FIELD(frozen),
        "nothing below DIR changes while it is cached, so it is\n"
        "not checked, in this run or later ones (repeatable)"},
    [OPTION_PATH] = {"path", 0, VALUE_DIRS, "DIR", FIELD(paths),
        "treat DIR as remote whatever its mount says (repeatable)"},
    [OPTION_SKIP] = {"skip", 0, VALUE_GLOBS, "GLOB", FIELD(skips),
        "leave matching files alone (repeatable)"},
    [OPTION_WRITE_BACK] = {"write-back", 0, VALUE_PLACES, "DIR", FIELD(write_back),
        "let the job write below DIR at local speed, and upload\n"
        "behind it (repeatable)"},
    [OPTION_STATE] = {"state", 0, VALUE_PLACE, "DIR", FIELD(state),
        "keep notes on earlier runs in DIR\n"
        "(default: ~/.local/state/hither)"},
    [OPTION_RECORD] = {"record", 0, VALUE_TARGET, "FILE", FIELD(record),
        "save where the time went, for 'hither why FILE';\n"
        "in a FOLDER/, each run gets a name of its own"},
    [OPTION_DEBUG_LOG] = {"debug-log", 0, VALUE_PLACE, "FILE", FIELD(debug_log),
        "write a line to FILE for each decision about a file,\n"
        "with its path and the reason"},
    [OPTION_HOSTS] = {"hosts", 0, VALUE_HOST_LISTS, "HOSTS", FIELD(hosts),
        "use these nodes, through ssh"},
    [OPTION_QUIET] = {"quiet", 'q', VALUE_SWITCH, NULL, FIELD(quiet),
        "print no summary and no progress"},
};
/* clang-format on */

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
        if (is_spelling_of(name, shared_options[i].name))
            return &shared_options[i];
    return NULL;
}

const char *option_resembling(const char *typed)
{
    struct suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < OPTION_COUNT; i++)
        suggestion_offer(&suggestion, shared_options[i].name);
    return suggestion.best;
}

struct variable_name option_variable(const struct setting *option)
{
    struct variable_name name;
    (void)snprintf(name.text, sizeof name.text, "HITHER_%s", option->name);
    for (char *letter = name.text; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    return name;
}

bool option_is_list(const struct setting *option)
{
    return option->kind >= VALUE_TEXTS;
}

const char *usage_status(const struct usage *usage)
{
    return usage->status ? usage->status
                         : "The exit status is 0, 1 for a failure, or 2 for a wrong command line.";
}

struct usage_values usage_values(const struct usage *usage)
{
    static const char *const spellings[][2] = {
        {"SIZE", "A SIZE is like 500G, 1.5TB or 200GiB.\n"},
        {"RATE", "A RATE is like 200M or 50MB/s.\n"},
        {"TIME", "A TIME is like 90s, 10m, 1:30:00 or 2-12:00:00.\n"},
        {"HOSTS", "HOSTS are like a,b or n[01-12], or @FILE for those that a file lists.\n"},
    };
    struct usage_values values = {""};
    struct option_list options = usage_options(usage);
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        bool is_used = false;
        for (size_t j = 0; j < options.count; j++)
            is_used |= options.items[j]->placeholder &&
                       strcmp(options.items[j]->placeholder, spellings[i][0]) == 0;
        size_t length = strlen(values.text);
        if (is_used)
            snprintf(values.text + length, sizeof values.text - length, "%s", spellings[i][1]);
    }
    return values;
}

struct option_list usage_options(const struct usage *usage)
{
    static const struct setting help = {.name = "help", .letter = 'h', .help = "print this help"};
    struct option_list list = {0};
    for (const struct setting *flag = usage->flags; flag && flag->name; flag++)
        list.items[list.count++] = flag;
    for (unsigned i = 0; i < OPTION_COUNT; i++)
        if (usage->shared & 1U << i)
            list.items[list.count++] = &shared_options[i];
    list.items[list.count++] = &help;
    return list;
}
