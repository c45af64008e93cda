/* The tables that describe options and commands. The flags, the variables, the config keys, the
 * help, the manual pages and the completions all come from them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* How an option's text is read, and the type of the field that gets it. */
enum value_kind {
    VALUE_SWITCH,    /* bool */
    VALUE_COUNT,     /* uint64_t, above 0 */
    VALUE_NUMBER,    /* uint64_t, which may be 0 */
    VALUE_SIZE,      /* uint64_t */
    VALUE_MEMORY,    /* the same, but not so little that its unit must have been forgotten */
    VALUE_RATE,      /* uint64_t: bytes a second */
    VALUE_TIME,      /* usec_t */
    VALUE_INTERVAL,  /* the same, or "never" */
    VALUE_LOOKAHEAD, /* enum lookahead_mode */
    VALUE_TEXT,      /* char * */
    VALUE_PLACE,     /* char *: a path that need not exist yet, made absolute */
    VALUE_TARGET,    /* the same, but a last slash stays, and says that it is a directory */
    VALUE_HOST_LIST, /* char *: names and ranges, or those of "@FILE" */
    /* The lists come last. */
    VALUE_TEXTS,      /* struct string_list */
    VALUE_HOST_LISTS, /* struct string_list of those */
    VALUE_DIRS,       /* struct string_list: directories that exist */
    VALUE_TREES,      /* the same, but as they were spelled, and on storage that may hang */
    VALUE_PLACES,     /* struct string_list: directories that need not exist here, made absolute */
    VALUE_GLOBS,      /* struct string_list */
};

/* One option. */
struct setting {
    const char *name; /* of the flag and the key; the variable is HITHER_ and this in capitals */
    char letter;      /* of the short flag, or 0 */
    enum value_kind kind;
    const char *placeholder; /* for its value in the help: "DIR" */
    size_t offset;           /* of its field */
    const char *help;        /* lines after the first are indented when printed */
};

/* The options that commands share, which can also come from a variable or a config file. Their
 * fields are in struct settings. */
enum shared_option {
    OPTION_CACHE,
    OPTION_CACHE_SIZE,
    OPTION_CACHE_RESERVE,
    OPTION_RECHECK,
    OPTION_LOOKAHEAD,
    OPTION_FROZEN,
    OPTION_PATH,
    OPTION_SKIP,
    OPTION_WRITE_BACK,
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

/* The name of the shared option that `typed` may be a typo of, or NULL. */
const char *option_resembling(const char *typed);

/* The variable of a shared option. */
struct variable_name {
    char text[64];
};
struct variable_name option_variable(const struct setting *option);

/* Whether the option may be repeated. */
bool option_is_list(const struct setting *option);

enum { EXIT_USAGE = 2, USAGE_MAX_OPTIONS = 32, USAGE_MAX_FLAGS_SIZE = 256 };

/* How a command takes the words that are not options. */
enum usage_words {
    TAKES_COMMAND,  /* options end at the first other word, which starts a command */
    TAKES_OPERANDS, /* in any order with the options; all after "--" are operands */
    TAKES_BOTH,     /* operands as above, but "--" starts a command */
    TAKES_SCRIPT,   /* as the last, but a script starts it too, and so does any word if no "--"
                       follows */
};

struct settings;

/* One command: how it is run, what it takes, and its help. */
struct usage {
    const char *name, *purpose;
    const char *question, *answer; /* what a user wonders, and the shortest form that answers it */
    const char *page;              /* in docs/ */

    int (*main)(struct settings *settings);                 /* returns the exit code */
    const char *(*misuse)(const struct settings *settings); /* what is wrong, or NULL; optional */
    int (*refusal)(char *const *argv); /* the exit code for a wrong command line, if not 2 */
    bool stays_in_outer_run;           /* the others leave a surrounding `hither run` first */

    enum usage_words words;
    const char *verbs; /* that its first operand may be, with spaces between; or NULL */
    unsigned shared;   /* WITH(CACHE) | ... */
    /* Those that it takes only from variables and config files, and ignores if they are wrong. */
    unsigned consulted;
    const struct setting *flags; /* its own, ending with a nameless one; may be NULL */
    const void *defaults;        /* of the struct that holds those */
    size_t flags_size;

    /* Lines of up to 80 columns, with no newline at the end. The last two may be NULL. */
    const char *examples, *synopsis, *description, *notes, *status;
};

/* Sets `defaults` and `flags_size`, as in DEFAULTS(struct flags, .time = 3). It does not compile if
 * the struct is too large. */
#define DEFAULTS(type, ...)                                                                        \
    .defaults = &(const type){__VA_ARGS__},                                                        \
    .flags_size = sizeof(char[sizeof(type) <= USAGE_MAX_FLAGS_SIZE ? (int)sizeof(type) : -1])

/* For a command's table, whose fields are in its own struct flags. */
#define FLAG(name) offsetof(struct flags, name)
#define JSON_OPTION "json", 0, VALUE_SWITCH, NULL, FLAG(json), "print the result as JSON"

/* Ends a message about a wrong command line, and takes the command's name. */
#define SEE_HELP "; see 'hither %s --help'"

/* The sentence that says what the command's exit status means. */
const char *usage_status(const struct usage *usage);

/* How the values of a command's options are written, as lines; or "". */
struct usage_values {
    char text[512];
};
struct usage_values usage_values(const struct usage *usage);

/* A command's own flags, then its shared options, and last --help. */
struct option_list {
    const struct setting *items[USAGE_MAX_OPTIONS];
    size_t count;
};
struct option_list usage_options(const struct usage *usage);
