/* The tables of options, from which flags, variables, config keys and help come. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum value_kind {
    VALUE_SWITCH,    /* bool */
    VALUE_COUNT,     /* uint64_t, above 0 */
    VALUE_SIZE,      /* uint64_t */
    VALUE_RATE,      /* uint64_t: bytes a second */
    VALUE_TIME,      /* uint64_t: microseconds */
    VALUE_INTERVAL,  /* the same, or "never" */
    VALUE_TEXT,      /* char * */
    VALUE_PLACE,     /* char *: a path that need not exist yet, made absolute */
    VALUE_TARGET,    /* the same, but a last slash stays, and says that it is a directory */
    VALUE_HOST_LIST, /* char *: names and ranges, or those of "@FILE" */
    /* The lists come last. */
    VALUE_TEXTS,      /* struct string_list */
    VALUE_HOST_LISTS, /* struct string_list of those */
    VALUE_DIRS,       /* struct string_list: directories that exist */
    VALUE_TREES,      /* the same, but as they were spelled, and on storage that may hang */
    VALUE_GLOBS,      /* struct string_list */
};

struct setting {
    const char *name; /* of the flag and the key; the variable is HITHER_ and this in capitals */
    char letter;      /* of the short flag, or 0 */
    enum value_kind kind;
    const char *placeholder; /* for its value in the help: "DIR" */
    size_t offset;           /* of its field */
    const char *help;        /* lines after the first are indented when printed */
};

/* Those that can also come from a variable or a config file. Their fields are in struct settings.
 */
enum shared_option {
    OPTION_CACHE,
    OPTION_CACHE_SIZE,
    OPTION_CACHE_RESERVE,
    OPTION_RECHECK,
    OPTION_FROZEN,
    OPTION_PATH,
    OPTION_SKIP,
    OPTION_STATE,
    OPTION_RECORD,
    OPTION_DEBUG_LOG,
    OPTION_HOSTS,
    OPTION_QUIET,
    OPTION_COUNT,
};

#define WITH(option) (1U << OPTION_##option)
#define WITH_CACHE                                                                                 \
    (WITH(CACHE) | WITH(CACHE_SIZE) | WITH(CACHE_RESERVE) | WITH(STATE) | WITH(QUIET))

extern const struct setting shared_options[OPTION_COUNT];

/* The shared option called `name`, in any letter case and with "_" for "-"; or NULL. */
const struct setting *option_named(const char *name);

/* The name of the shared option that `typed` may be a slip for, or NULL. */
const char *option_resembling(const char *typed);

/* The variable of a shared option. */
struct variable_name {
    char text[64];
};
struct variable_name option_variable(const struct setting *option);

bool option_is_list(const struct setting *option);

static inline bool is_list_of_dirs(enum value_kind kind)
{
    return kind == VALUE_DIRS || kind == VALUE_TREES;
}
