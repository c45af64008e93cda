/* This node's cache, opened as the settings say, for any command that uses it. */
#pragma once

#include "cli/settings.h"
#include "fetch/engine.h"

struct venue {
    struct cache cache;
    struct engine_plan plan;
    struct space space;
    bool in_memory;
    const char *hidden_limiter; /* a scheduler whose unknown limit keeps the cache empty, or NULL */
};

/* Returns 0, -E2BIG if there are too many --path folders, or an error of cache_open. venue_close is
 * due in any case. */
int venue_open(const struct settings *settings, struct venue *out);
void venue_close(struct venue *venue);

/* Says why there is no cache: as an error, or as the reason to go on without one. */
void venue_refuse(const struct settings *settings, int error);
void venue_say_none(const struct settings *settings, int error);

/* False once it has said what is wrong. */
bool venue_find_library(char library[static PATH_MAX]);

/* Sets the variables by which this process's children use the cache. 0 or a negative errno. */
int venue_admit_jobs(const struct venue *venue, const char *library);
