/* What the user asked for: a flag, else HITHER_<NAME>, else the user's config, else the site's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SETTING_UNSET UINT64_MAX
#define RECHECK_NEVER (UINT64_MAX - 1)

struct string_list {
    char **items;
    size_t count;
};

struct settings {
    char *cache;            /* NULL: choose one */
    char *state;            /* NULL only if there is no home to default to */
    uint64_t cache_size;    /* bytes, or SETTING_UNSET */
    uint64_t cache_reserve; /* bytes, or SETTING_UNSET */
    uint64_t recheck;       /* microseconds, RECHECK_NEVER or SETTING_UNSET */
    struct string_list paths, skips;
    bool quiet;
};

enum settings_outcome {
    SETTINGS_READY,
    SETTINGS_HELPED, /* --help was printed */
    SETTINGS_BAD,    /* one line on stderr has said why */
};

/* Reads the settings of `hither run`, whose name is argv[0]. `*command` gets the job's arguments,
 * of which there is at least one. */
enum settings_outcome settings_for_run(int argc, char **argv, struct settings *out,
                                       char ***command);
void settings_free(struct settings *settings);
