/* Within settings/: how the text from flags, variables and config files becomes settings. Each
 * source has a priority, and a setting keeps the value of the highest. */
#pragma once

#include "settings/settings.h"

/* The settings so far. */
struct draft {
    struct settings *settings;
    unsigned ignored;           /* the shared options that the command does not take */
    unsigned forgiven;          /* those whose wrong values are no error */
    int priority[OPTION_COUNT]; /* of the source of each shared option; 0 for none */
};

struct source {
    const char *label; /* starts a message: "--cache", "HITHER_CACHE" or "FILE:LINE: cache" */
    int priority; /* above 0. A list grows at equal priority, and is replaced at a higher one. */
    bool is_file;
};

/* Sets an option from its text, unless a source of higher priority has set it. */
int draft_set(struct draft *draft, const struct setting *option, const char *text,
              const struct source *source, struct error *error);

/* Frees what the option's field holds. */
void value_clear(const struct setting *option, struct settings *settings);

/* Reads the config file at `path`, if there is one, as the node called `host` sees it. Its general
 * settings have `priority`, and those for this host one more. */
int config_read(struct draft *draft, const char *path, const char *host, int priority,
                struct error *error);

/* Reads the user's config file and then the site's, with priorities that fall from below
 * `priority`. */
int config_read_all(struct draft *draft, int priority, struct error *error);

static inline bool is_list_of_dirs(enum value_kind kind)
{
    return kind == VALUE_DIRS || kind == VALUE_TREES || kind == VALUE_PLACES;
}
