/* What the user asked for: a flag, else HITHER_<NAME>, else the user's config, else the site's. */
#pragma once

#include "settings/usage.h"
#include "util/strings.h"

#include <stdint.h>

#define SETTING_UNSET UINT64_MAX
#define RECHECK_NEVER (UINT64_MAX - 1)

struct settings {
    char *cache;            /* NULL: choose one */
    char *state;            /* NULL only if there is no home to default to */
    char *record;           /* a file or a directory, or NULL */
    char *debug_log;        /* an absolute path, or NULL */
    uint64_t cache_size;    /* bytes, or SETTING_UNSET */
    uint64_t cache_reserve; /* bytes, or SETTING_UNSET */
    uint64_t recheck;       /* microseconds, RECHECK_NEVER or SETTING_UNSET */
    struct string_list frozen, paths, skips, hosts;
    bool quiet;
    struct string_list given; /* the flags of the command line, each as "--name=value" */
    unsigned flagged; /* the shared options that were on the command line, as WITH gives them */

    struct string_list operands;
    char **command; /* in argv, with at least one word; or NULL */

    const struct usage *usage;
    void *flags;
};

enum settings_outcome {
    SETTINGS_READY,
    SETTINGS_HELPED, /* --help was printed */
    SETTINGS_BAD,    /* one line on stderr has said why */
};

/* Reads the command line of a command, whose name is argv[0]. Its own flags go into `flags`, which
 * holds their defaults. What they allocate is freed with the settings. */
enum settings_outcome settings_read(const struct usage *usage, int argc, char **argv, void *flags,
                                    struct settings *out);
void settings_free(struct settings *settings);

/* Adds the flags that were given and that `usage` takes too, but for those named in `except`, which
 * has a space on both sides of each. */
bool settings_pass_on(const struct settings *settings, const struct usage *usage,
                      const char *except, struct string_list *words);
