/* The predictor that replays a history: it guesses, in order, the files that the same job used last
 * time. Each guess uses up some of a small budget, and each hit earns more. */
#pragma once

#include "prefetch/tracker.h"

#include <sys/types.h>

/* Starts as all zeros. */
struct history_replay {
    char *text; /* as in history.h; it is freed once all is guessed */
    size_t size, at;
    int64_t files, bytes; /* the budget */
};

/* Takes over `text`, which may be NULL, in place of any earlier one. */
void history_replay_start(struct history_replay *replay, char *text, size_t size);

/* Whether there is a further guess within the budget. If so, it is in `guess`. */
bool history_replay_guess(struct history_replay *replay, struct guess *guess);

/* This much is about to be fetched for a guess. */
void history_replay_spend(struct history_replay *replay, uint64_t bytes);

/* The job has used a guessed file of this size. */
void history_replay_hit(struct history_replay *replay, uint64_t size);

/* A guess was right, but the job had got there first. */
void history_replay_late_hit(struct history_replay *replay);

/* Writes the history that the next run is to replay. Returns the size of `*text`, which the caller
 * frees, or -ENOMEM. */
ssize_t history_compose(struct index_view index, const struct tracker *tracker, char **text);
