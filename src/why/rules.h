/* The rules, which turn a record into findings, and what they write findings with.
 *
 * A new cause in one run is one function that is listed in time_pool.h and rules_run.c, or one in
 * rules_cpu.c. */
#pragma once

#include "why/report.h"

/* rules_run.c */

/* Adds the findings on waits for files, and on computing that need not be done. */
void rules_of_pool(const struct record *record, struct report *report);

/* Completes the findings that are left after ranking, and adds the rules' notes. */
void rules_conclude(const struct record *record, struct report *report);

/* rules_reads.c */

/* Of the data that the job waited for, the share that it had had in memory before. */
double thrashing_share(const struct record *record);

/* Whether the waits for locks were for another holder, rather than for the server's answer. */
bool locks_were_held(const struct record *record);

/* rules_writes.c */

/* The share of the opens and lookups that belongs to writing. */
double opens_for_writing(const struct record *record);

/* rules_server.c */

struct queueing {
    double share;          /* of the waiting that was spent in a queue; 0 if there is no sign */
    enum activity kind;    /* the calls that show it */
    double unloaded, mean; /* their latency at best (0 if never seen), and on average */
};

/* Judges from the spread of their latencies whether the job's requests had to queue. */
struct queueing queueing_in(const struct record *record);

/* rules_cpu.c */

/* Adds the findings on waits for a CPU. */
void rules_of_cpu(const struct record *record, struct report *report);

/* The seconds of waiting for a CPU that are due neither to the job itself nor to its quota. */
double contention_seconds(const struct record *record);

/* rules_estimate.c */

/* How long the job would take under `hither run`, with an empty cache. */
struct estimate {
    double least, most; /* if all that is not known turns out well, and if it turns out badly */
    double checks;      /* the part of `least` that --frozen would spare */
    bool gains;
    double seconds; /* the figure to give; 0 if it gains nothing, or the bounds are far apart */
};

struct estimate estimate_run(const struct record *record);

/* The seconds of one request to the storage. */
double usual_round_trip_of(const struct record *record);

/* The bytes of remote files that the job needed, each counted once. */
double remote_bytes_used(const struct record *record);

/* The share of the waiting for locks that was for SQLite's. */
double database_lock_share(const struct record *record);

/* Whether most of the waiting was in programs that no library can be loaded into. */
bool is_mostly_unreachable(const struct record *record);

/* rules_many.c */

/* Whether a run took far longer than the median of those like it. */
bool run_lags(double elapsed, double median);

/* rules_ranks.c */

/* A job that spends this share of its time waiting for a launcher has its work done elsewhere. */
#define ELSEWHERE_SHARE 0.2

/* Whether the job does so for a launcher that hither did not follow. */
bool waits_for_unfollowed(const struct record *record);

/* Adds what the verdict is about: "This job", or its slowest rank. */
void name_subject(const struct record *record, char text[static REPORT_TEXT]);

/* Corrects the verdict for a rank that lags, and withholds it if a part of the job was unseen. */
void rules_of_ranks(const struct record *record, struct report *report);

/* report.c */

/* Appends to one of a report's texts. One that gets too long ends in "...". */
void append(char text[static REPORT_TEXT], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds a finding, or adds `seconds` to the one that has this cause. It never returns NULL. */
struct finding *finding_add(struct report *report, const char *cause, double seconds,
                            const char *summary);

/* The finding with this cause, or NULL. */
struct finding *finding_named(struct report *report, const char *cause);

/* Names the directory that has most of all the waiting for storage. */
void finding_locate_storage(struct finding *finding, const struct record *record);

/* Sets the command to try: `prefix`, and then the job's `command`. */
void finding_rerun(struct finding *finding, const char *prefix, const char *command);

/* Sets it to the job's command, with one variable set as in "NAME=VALUE". */
void finding_rerun_with(struct finding *finding, const char *assignment,
                        const struct record *record);

/* The job's command without a leading "env NAME=VALUE...". */
const char *command_without_env(const struct record *record);

/* Sets the command to try to `hither probe` on the finding's directory, unless one is set. */
void finding_suggest_probe(struct finding *finding);

/* Drops the findings under `least` seconds, and puts the costliest first. */
void findings_rank(struct report *report, double least);

/* Adds an empty note to append to. If the report is full, it replaces the last. */
char *report_note(struct report *report);

/* `part` over `all`, or 0 if `all` is not above 0. */
double ratio(double part, double all);

/* The same as a whole number from 0 to 100. */
int percent(double part, double all);

/* Rounds to a count. It takes any number, since a record from a file may lead to any. */
uint64_t as_count(double number);
