/* Looking ahead: predicting each open and read of a job that jumps about, and fetching just that.
 * It needs no cache, so it is what helps when the data does not fit.
 *
 * This module turns the job's events into accesses (shm/access.h), shows those to the forecasts
 * (forecast.h), and turns their hints into tasks (fetch/hints.h). The predictors are patterns.h,
 * passes.h, and one for each scout (scouts.h). It is a part of the policy, so it does no I/O and
 * reads no clock. */
#pragma once

#include "prefetch/forecast.h"
#include "prefetch/passes.h"
#include "prefetch/predictor.h"
#include "shm/events.h"
#include "shm/scouts.h"

struct lookahead;

/* At most `window` bytes are fetched and not yet read, and the log of accesses takes at most
 * `log_size`. NULL if memory runs out. */
struct lookahead *lookahead_new(struct index_view index, uint64_t window, uint64_t log_size);
void lookahead_free(struct lookahead *ahead);

/* What the policy knows of an event's file. */
struct event_facts {
    uint64_t size;
    bool may_be_cached; /* it is small and there is room, so its accesses are not worth logging */
};

/* Receives something that the job has done. For a read, it returns whether that was fetched ahead.
 */
bool lookahead_event(struct lookahead *ahead, const struct event *event, struct event_facts facts);

/* Whether a hint needs a task. The policy answers that. */
typedef bool hint_filter(void *context, const struct access *hint);

/* Whether there is a TASK_HINT, a TASK_SAMPLE or a TASK_RENEW to do. If so, it is in `task`. */
bool lookahead_next(struct lookahead *ahead, hint_filter *is_needed, void *context,
                    struct task *task);

/* As shapes_offer. */
bool lookahead_offer(struct lookahead *ahead, handle_t name);

/* Whether the job has read more than the head of the last such file. */
bool lookahead_shape_jumps(const struct lookahead *ahead);

/* As forecast_tick. */
void lookahead_tick(struct lookahead *ahead);

/* Makes a predictor the one for a scout's channel, and returns its forecast, which keeps its counts
 * from earlier scouts. The caller clears it when the scout has ended. */
struct forecast *lookahead_add_scout(struct lookahead *ahead, size_t channel,
                                     struct predictor predictor);

/* Has the next few files that the job reads from the storage sampled for scouts. */
void lookahead_want_samples(struct lookahead *ahead);

/* As passes_save and passes_load. */
ssize_t lookahead_save(const struct lookahead *ahead, size_t most, char **text);
void lookahead_load(struct lookahead *ahead, const char *text, size_t size);
