/* This node's cache, opened as the settings say, for any command that uses it. */
#pragma once

#include "fetch/engine.h"
#include "settings/settings.h"

struct cache_context {
    struct cache cache;
    struct engine_plan plan;
    struct space space;
    bool in_memory;
    const char *hidden_limiter; /* a scheduler whose unknown limit keeps the cache empty, or NULL */
};

/* Opens the cache and joins its shared index as a new run. Returns 0, -E2BIG if there are too many
 * --path directories, or an error of cache_open. cache_context_close must be called in any case. */
int cache_context_open(const struct settings *settings, struct cache_context *out);
void cache_context_close(struct cache_context *cache_context);

/* Says why there is no cache: as an error, or as the reason to go on without one. */
void cache_context_refuse(const struct settings *settings, int error);
void cache_context_say_none(const struct settings *settings, int error);

/* Whether hither's library is there. If it is not, this has said so. */
bool cache_context_find_library(char library[static PATH_MAX]);

/* Sets the variables by which this process's children use the cache. 0 or a negative errno. */
int cache_context_admit_jobs(const struct cache_context *cache_context, const char *library);
