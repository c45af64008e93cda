/* --frozen, for the commands that open the cache. */
#pragma once

#include "cli/venue.h"
#include "fetch/frozen_check.h"

/* Says that a folder is not taken as frozen. `error` is a negative errno. */
void frozen_say_unchecked(const char *folder, int error);

/* Checks the frozen folders, and says which have changed or cannot be checked, even with -q. */
void frozen_begin(const struct settings *settings, struct venue *venue);

/* Finds the innermost folder that holds most of the files that the run has had checked. False if
 * there is none that is worth naming. */
bool frozen_suggest(const struct cache *cache, char out[static BOARD_PATH_MAX]);

/* For what hither writes on the job's behalf: below `place`, which is absolute, and through `fd`.
 */
void frozen_note_output(const struct cache *cache, const char *place);
void frozen_note_writer(const struct cache *cache, int fd, const struct attrs *attrs);
