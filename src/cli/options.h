/* The one table of `hither run`'s options, from which flags, variables, config keys and help come.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum value_kind {
    VALUE_SWITCH,   /* bool */
    VALUE_SIZE,     /* uint64_t */
    VALUE_INTERVAL, /* uint64_t: a time, or "never" */
    VALUE_PLACE,    /* char *: a folder that need not exist yet */
    VALUE_FOLDERS,  /* struct string_list: folders that exist */
    VALUE_GLOBS,    /* struct string_list */
};

struct setting {
    const char *name; /* of the flag and the key; the variable is HITHER_ and this in capitals */
    char letter;      /* of the short flag, or 0 */
    enum value_kind kind;
    size_t offset;    /* of its field in struct settings */
    const char *help; /* lines after the first are indented when printed */
};

enum { OPTION_COUNT = 8 };

extern const struct setting run_options[OPTION_COUNT];

/* The option called `name`, in any letter case and with "_" for "-"; or NULL. */
const struct setting *option_named(const char *name);

/* The name of the option that `typed` may be a slip for, or NULL. */
const char *option_resembling(const char *typed);

bool option_is_list(const struct setting *option);

void print_run_help(void);
