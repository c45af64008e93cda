/* What a command takes, and how its help reads. */
#pragma once

#include "settings/options.h"

enum { EXIT_USAGE = 2, USAGE_MAX_OPTIONS = 32, USAGE_MAX_FLAGS_SIZE = 256 };

enum usage_words {
    TAKES_COMMAND,  /* options end at the first other word, which starts a command */
    TAKES_OPERANDS, /* in any order with the options; all after "--" are operands */
    TAKES_SCRIPT,   /* as the next, but so does a script, or any word if no "--" follows */
    TAKES_BOTH,     /* the same, but "--" starts a command */
};

struct settings;

struct usage {
    const char *name, *purpose;
    const char *question, *answer; /* what a user wonders, and the shortest form that answers it */
    const char *page;              /* in docs/ */

    int (*main)(struct settings *settings);                 /* returns the exit code */
    const char *(*misuse)(const struct settings *settings); /* what is wrong, or NULL; optional */
    int (*refusal)(char *const *argv); /* the exit code for a wrong command line, if not 2 */
    bool stays_in_outer_run;           /* where the others must see the storage as it is */

    enum usage_words words;
    const char *verbs;           /* that its first operand may be, with spaces between; or NULL */
    unsigned shared;             /* WITH(CACHE) | ... */
    const struct setting *flags; /* its own, ending with a nameless one; may be NULL */
    const void *defaults;        /* of the struct that holds those */
    size_t flags_size;

    /* Lines of up to 80 columns, with no newline at the end. The last two may be NULL. */
    const char *examples, *synopsis, *description, *notes, *status;
};

/* The two fields, as in DEFAULTS(struct flags, .time = 3). The array's size checks the struct's. */
#define DEFAULTS(type, ...)                                                                        \
    .defaults = &(const type){__VA_ARGS__},                                                        \
    .flags_size = sizeof(char[sizeof(type) <= USAGE_MAX_FLAGS_SIZE ? (int)sizeof(type) : -1])

#define JSON_OPTION(offset)                                                                        \
    {                                                                                              \
        "json", 0, VALUE_SWITCH, NULL, (offset), "print the result as JSON"                        \
    }

extern const struct setting help_option;

/* What the exit status means. */
const char *usage_status(const struct usage *usage);

/* How the values of a command's options are written, as lines; or "". */
struct usage_values {
    char text[512];
};
struct usage_values usage_values(const struct usage *usage);

/* Lists a command's own flags and then its shared options. Returns their number. */
size_t usage_options(const struct usage *usage,
                     const struct setting *out[static USAGE_MAX_OPTIONS]);

void usage_print_help(const struct usage *usage);

/* Says what is wrong with a command line, and where the help is. Returns EXIT_USAGE. */
int usage_refuse(const struct usage *usage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
