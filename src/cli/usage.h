/* What a command takes, and how its help reads. */
#pragma once

#include "cli/options.h"

enum { EXIT_USAGE = 2, USAGE_MAX_OPTIONS = 32 };

enum usage_words {
    TAKES_COMMAND,  /* options end at the first other word, which starts a command */
    TAKES_OPERANDS, /* in any order with the options; all after "--" are operands */
    TAKES_SCRIPT,   /* as the next, but so does a script, or any word if no "--" follows */
    TAKES_BOTH,     /* the same, but "--" starts a command */
};

struct usage {
    const char *name, *purpose;
    int (*main)(int argc, char **argv); /* argv[0] is the name; returns the exit code */
    enum usage_words words;
    unsigned shared;             /* WITH(CACHE) | ... */
    const struct setting *flags; /* its own, ending with a nameless one; may be NULL */

    /* Lines, with no newline at the end. `notes` may be NULL. */
    const char *examples, *synopsis, *description, *notes;
};

/* Lists a command's own flags and then its shared options. Returns their number. */
size_t usage_options(const struct usage *usage,
                     const struct setting *out[static USAGE_MAX_OPTIONS]);

void usage_print_help(const struct usage *usage);

/* Says what is wrong with a command line, and where the help is. Returns EXIT_USAGE. */
int usage_refuse(const struct usage *usage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
