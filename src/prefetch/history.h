/* What a job used last time, kept in the state directory: one file for each command and working
 * directory. It only guides guesses, so one that is missing, damaged or of another format is passed
 * over. */
#pragma once

#include "prefetch/policy.h"

#include <limits.h>

struct history {
    char path[PATH_MAX]; /* empty if there is no state directory */
    uint64_t job;
    uint64_t digest; /* of what was loaded, whatever its order */
};

void history_locate(struct history *history, const char *state, char *const command[]);

/* Returns text for policy_recall, or NULL. */
char *history_load(struct history *history, size_t *size);

/* The same form, for what the job has used. */
char *history_compose(const struct policy *policy, struct shm *shm, size_t *size);

/* Writes it, unless it holds the same as before. */
void history_save(const struct history *history, const char *text, size_t size);
