/* --frozen, for the commands that open the cache. */
#pragma once

#include "cli/cache_context.h"
#include "fetch/frozen_check.h"

/* Says that a directory is not taken as frozen. `error` is a negative errno. */
void frozen_say_unchecked(const char *dir, int error);

/* Checks the frozen directories, and says which have changed or cannot be checked, even with -q. */
void frozen_begin(const struct settings *settings, struct cache_context *cache_context);

/* Finds the innermost directory that holds most of the files that the run has had checked. False if
 * there is none that is worth naming. */
bool frozen_suggest(const struct cache *cache, char out[static SHORT_PATH_MAX]);

/* These drop the frozen records of what hither itself writes for the job: all below `place`, which
 * is absolute, and the file that `fd` is on. */
void frozen_note_output(const struct cache *cache, const char *place);
void frozen_note_writer(const struct cache *cache, int fd, const struct attrs *attrs);
