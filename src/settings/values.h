/* Turns the text given for an option into its setting, if no stronger source has set it. */
#pragma once

#include "settings/options.h"
#include "settings/settings.h"

/* The settings so far. */
struct draft {
    struct settings *settings;
    unsigned ignored;           /* the shared options that the command does not take */
    int strength[OPTION_COUNT]; /* of the source of each; 0 for none */
};

struct source {
    const char *label; /* starts a message: "--cache", "HITHER_CACHE" or "FILE:LINE: cache" */
    int strength;      /* above 0. A list grows at equal strength, and is replaced at a greater. */
    bool is_file;
};

/* Returns false once it has said what is wrong with `text`. */
bool draft_set(struct draft *draft, const struct setting *option, const char *text,
               const struct source *source);

/* Frees what the option's field holds. */
void value_clear(const struct setting *option, struct settings *settings);
