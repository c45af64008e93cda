/* The predictor that replays a history: it guesses, in order, the files that the same job used last
 * time. Each guess uses up some of a small budget, and each use of such a file earns a little
 * more than that. */
#pragma once

#include "prefetch/tracker.h"

#include <sys/types.h>

/* Starts as all zeros. */
struct history_replay {
    char *text; /* as in history.h */
    size_t size, at;
    uint32_t *cells; /* a hash table of the entries: one more than where each starts */
    size_t cell_count;
    bool is_borrowed;
    int64_t credit, bytes; /* the budget; a guess costs GUESS_PRICE of the first */
};

/* Takes over `text`, which may be NULL, in place of any earlier one. It `is_borrowed` if it is that
 * of another job, which is followed only where this job turns out to use the same files. */
void history_replay_start(struct history_replay *replay, char *text, size_t size, bool is_borrowed);

/* The job has used this path for the first time. Returns whether it is in the history. */
bool history_replay_saw_use(struct history_replay *replay, const char *path, uint64_t size);

/* Whether there is a further guess within the budget. If so, it is in `guess`. */
bool history_replay_guess(struct history_replay *replay, struct guess *guess);

/* This much is about to be fetched for a guess. */
void history_replay_spend(struct history_replay *replay, uint64_t bytes);

/* Writes the history that the next run is to replay. Returns the size of `*text`, which the caller
 * frees, or -ENOMEM. */
ssize_t history_compose(struct index_view index, const struct tracker *tracker, char **text);
