/* What the user asked for. Each setting comes from the first of these that gives it: a flag, the
 * variable HITHER_<NAME>, the user's config file, the site's config file. */
#pragma once

#include "settings/options.h"
#include "shm/run.h"
#include "sys/clock.h"
#include "util/error.h"
#include "util/strings.h"

#include <stdint.h>

#define SETTING_UNSET UINT64_MAX
#define RECHECK_NEVER (UINT64_MAX - 1)

/* Set the first three fields, and leave the rest to settings_read. */
struct settings {
    const struct usage *usage;
    void *flags; /* the struct of the command's own flags, which starts with their defaults */
    /* Is called for a --frozen directory that cannot be checked, and so is left out. Optional. */
    void (*frozen_unchecked)(const char *dir, int error);

    char *cache;            /* NULL: choose one */
    char *state;            /* NULL only if there is no home to default to */
    char *record;           /* a file or a directory, or NULL */
    char *debug_log;        /* an absolute path, or NULL */
    uint64_t cache_size;    /* bytes, or SETTING_UNSET */
    uint64_t cache_reserve; /* bytes, or SETTING_UNSET */
    usec_t recheck;         /* or RECHECK_NEVER or SETTING_UNSET */
    enum lookahead_mode lookahead;
    struct string_list frozen, paths, skips, write_back, hosts;
    bool quiet;
    struct string_list given;     /* the flags of the command line, each as "--name=value" */
    struct string_list variables; /* the settings in the environment, each as "NAME=VALUE" */
    unsigned flagged; /* the shared options that were on the command line, as WITH gives them */

    struct string_list operands;
    char **command; /* in argv, with at least one word; or NULL */
};

struct args;

enum { SETTINGS_HELP = 1 };

/* Reads the command line, in which argv[0] is the command's name, and then the other sources.
 * Returns 0, SETTINGS_HELP if --help was given, or a negative errno. Free the settings in any case,
 * which also frees what the command's own flags hold. */
int settings_read(struct settings *settings, int argc, char **argv, struct error *error);
void settings_free(struct settings *settings);

/* For starting another of hither's commands: adds the flags that were given and that `usage` takes
 * too. `except` names those to leave out, as in " json hosts ". */
void settings_pass_on(const struct settings *settings, const struct usage *usage,
                      const char *except, struct args *args);
