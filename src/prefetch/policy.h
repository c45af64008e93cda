/* What to fetch next. The policy does no I/O and reads no clock: it is given the job's events and
 * the results of its tasks, and is asked for the next task. In order of priority:
 *
 *   1. what the job is waiting for;
 *   2. the opens and reads that it is predicted to make next (lookahead.h);
 *   3. a growing window ahead of each sequential reader (streams.h);
 *   4. the whole of files that are mapped, or missed again and again;
 *   5. guesses at the names that it will use (guesses.h).
 *
 * It takes at most 38 MiB however many files the job uses: 18 for names (tracker.h), 8 for
 * directories (siblings.h), 6 for a history, 4 for a tree (walks.h) and 2 for queues. The log of
 * accesses comes on top of that. The caller serializes all calls. */
#pragma once

#include "prefetch/lookahead.h"
#include "prefetch/tracker.h"
#include "shm/events.h"

#include <sys/types.h>

struct policy_limits {
    uint64_t window; /* of read-ahead */
    uint64_t warm;   /* the largest file to read whole into the page cache */
    uint64_t cache;  /* the cache's size */
    uint64_t ahead;  /* the bytes that may be fetched for hints and not yet read */
    uint64_t log;    /* the memory for the log of accesses */
    bool predicts;   /* false for --lookahead off, which leaves only 1, 3 and 4 above */
};

struct policy;

/* NULL if memory runs out. */
struct policy *policy_new(struct index_view index, struct policy_limits limits);

/* No task may be under way. */
void policy_free(struct policy *policy);

/* Receives something that the job has done. Returns false for a read that is left to the file
 * system's client (trial.h), so that the job should not wait for blocks of that file. */
bool policy_event(struct policy *policy, const struct event *event);

/* These two are as in struct producer. */
bool policy_next(struct policy *policy, enum urgency least, uint32_t max_length, struct task *task);
void policy_done(struct policy *policy, const struct task *task, enum task_result result);

/* Gives it the time, every few milliseconds. */
void policy_tick(struct policy *policy, usec_t now);

/* After TASK_NO_ROOM the policy asks for little, until this has it try again. */
void policy_try_storing(struct policy *policy);

/* Whether the cache has had no room since then. */
bool policy_is_full(const struct policy *policy);

/* The job has ended, so nothing more is to be fetched ahead of it. */
void policy_stop_predicting(struct policy *policy);

/* Takes over the text of a history, and guesses from it; see history_replay_start. */
void policy_replay(struct policy *policy, char *text, size_t size, bool is_borrowed);

/* Ends any replay. Returns the size of this run's history, which the caller frees, or -ENOMEM. */
ssize_t policy_history(struct policy *policy, char **text);

/* What the job has used so far. */
const struct tracker *policy_tracker(const struct policy *policy);

struct lookahead *policy_lookahead(struct policy *policy);

/* The scattered reads that went to the storage, and those among them that had been fetched ahead.
 */
struct read_counts {
    uint64_t all, foreseen;
};
struct read_counts policy_reads(const struct policy *policy);

/* Takes over what a TASK_ENTRIES has found. */
void policy_take_entries(struct policy *policy, const struct task *task,
                         struct dir_entries entries);

/* Whether a check of the name is queued or under way. */
bool policy_will_check(struct policy *policy, handle_t name);

/* Takes over what a TASK_NEEDS has reported. */
void policy_take_needs(struct policy *policy, struct path_list needs);
