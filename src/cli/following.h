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

/* Once a job that started launchers has ended: adds up what its nodes have served. */
void following_read_summaries(struct following *following, struct ranks_summary *out);

/* Completes the job's record with those of its ranks. */
void following_read_records(struct following *following, struct recording *recording);

/* Removes the notes. */
void following_end(const struct following *following);

/* `hither agent launch`: becomes the launcher at `path`, so that its ranks are followed. Returns an
 * exit code only if that cannot be started. */
int following_start_launcher(const char *path, char *const *arguments);
