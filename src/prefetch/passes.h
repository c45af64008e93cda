/* The predictor (forecast.h) for a job that repeats an order, as in each pass of a refinement or in
 * each run with the same seed. It logs the accesses that went to the storage. When the job makes
 * one that is in the log, it predicts those that followed.
 *
 * The log is a ring, so a pass that is longer than the ring is not predicted. */
#pragma once

#include "prefetch/forecast.h"
#include "prefetch/predictor.h"

#include <sys/types.h>

struct passes;

/* It takes at most `memory` bytes, and only as the log grows. NULL if memory runs out. It is to be
 * given to free. */
struct passes *passes_new(uint64_t memory);

struct predictor passes_predictor(struct passes *passes);

/* Writes the start of the log, with paths for names, in at most `most` bytes. Returns the size of
 * the text, which the caller frees, or a negative errno. It is 0 if this run has added little. */
ssize_t passes_save(const struct passes *passes, struct index_view index, size_t most, char **text);

/* Adds what an earlier run has saved to the log. It stops at anything that is malformed. */
void passes_load(struct passes *passes, struct index_view index, const char *text, size_t size);
