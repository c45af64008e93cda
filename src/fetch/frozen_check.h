/* What a run does with its frozen directories before its job starts. It checks each directory and a
 * sample of its records against the storage, and only then treats it as frozen. */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"

enum { FROZEN_SAMPLE = 16, FROZEN_TIMEOUT = 10 * SECOND };

struct frozen_verdict {
    int error; /* a negative errno if the directory could not be checked, and so is not frozen */
    char changed[SHORT_PATH_MAX]; /* a file, or the directory, that has changed; or empty */
};

/* Checks the `count` directories, which are absolute and at most RUN_FROZEN_DIRS, drops the tables
 * of those that have changed, and publishes the directories to the run's libraries. Call it after
 * scope_publish. */
void frozen_check(struct cache *cache, const struct mounts *mounts, struct scope_rules rules,
                  const char *state, char *const *dirs, size_t count,
                  struct frozen_verdict *verdicts);
