/* What a run does with its frozen folders before its job starts: it checks each folder and a sample
 * of its records against the storage, and only then takes the user's word. */
#pragma once

#include "cache/cache.h"
#include "fetch/scope.h"

enum { FROZEN_SAMPLE = 16, FROZEN_PATIENCE = 10 /* seconds */ };

struct frozen_verdict {
    int error; /* a negative errno if the folder could not be checked, and so is not frozen */
    char changed[BOARD_PATH_MAX]; /* a file, or the folder, that has changed; or empty */
};

/* Checks the `count` folders, which are absolute and at most RUN_FROZEN_DIRS, drops the tables of
 * those that have changed, and tells the run's libraries. It follows scope_publish. */
void frozen_check(struct cache *cache, const struct mounts *mounts, struct scope_rules rules,
                  char *const *folders, size_t count, struct frozen_verdict *verdicts);
