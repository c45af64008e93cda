/* The head's side of following a job to its ranks; follow/plan.h has the design. */
#pragma once

#include "cli/launch.h"
#include "view/summary_ranks.h"

/* Starts as all zeros. A directory is empty if no such notes are wanted. */
struct following {
    char summaries[PATH_MAX], records[PATH_MAX];
    bool has_summaries, has_records; /* a launcher has made that directory */
};

/* Has the ranks of the job that is started next served, with these settings. `following` is NULL if
 * no summary is wanted. */
void following_serve(struct following *following, const struct settings *settings);

/* Has them recorded. */
void following_record(struct following *following, const struct settings *settings, bool meters);

/* Once the job of `run` has ended: says whether what its ranks have written back has arrived. */
bool following_await_uploads(const struct run *run, const struct ending *ending);

/* Then adds up what their nodes have served. */
void following_read_summaries(struct following *following, const struct run *run,
                              struct ranks_summary *out);

/* Completes the record of a job that ran `program` with those of its ranks. `job` may be NULL. */
void following_read_records(struct following *following, const char *program, struct record *job);

/* Removes the notes. */
void following_end(const struct following *following);
