/* This node's cache, opened as the settings say, for any command that uses it. */
#pragma once

#include "fetch/engine.h"
#include "settings/settings.h"

struct cache_context {
    struct cache cache;
    struct engine_plan plan;
    struct space space;
    const char *hidden_limiter; /* a scheduler whose unknown limit keeps the cache empty, or NULL */
};

/* Opens the cache and joins its shared index as a new run. Returns 0, -E2BIG if there are too many
 * --path directories, or an error of cache_open. cache_context_close must be called in any case. */
int cache_context_open(const struct settings *settings, struct cache_context *out);
void cache_context_close(struct cache_context *node);

/* Whether such an error lies in the user's settings, so that a job must not just run without. */
bool cache_context_is_mistake(const struct settings *settings, int error);

/* Says why there is no cache: as an error, or as the reason to go on without one. */
void cache_context_refuse(const struct settings *settings, int error);
void cache_context_say_none(const struct settings *settings, int error);

/* Says that a --frozen directory cannot be checked. `error` is a negative errno. */
void say_not_frozen(const char *dir, int error);

/* Gives the path of hither's library. Returns 0, or a negative errno once it has said why not. */
int cache_context_find_library(char library[static PATH_MAX]);

/* Sets the variables by which this process's children use the cache. 0 or a negative errno. */
int admit_jobs(const struct cache *cache, const char *library);

/* Marks the files that this process has open to write. Its job writes through the descriptors that
 * it inherits, though it never opens those files. */
void mark_inherited_writers(const struct cache *cache);
