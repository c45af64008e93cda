/* What records mean: a verdict, and findings ranked by the seconds that they cost. The texts are
 * plain sentences, in which users' text has been escaped by show(), unless they are marked as raw.
 * A report points to its records, which must outlive it. */
#pragma once

#include "why/record.h"

enum { REPORT_TEXT = 1536, REPORT_FINDINGS = 24, REPORT_NOTES = 6 };
enum { REPORT_STRAGGLERS = 32, REPORT_TASKS = 200 };

/* What hither can do about a finding. */
enum remedy { REMEDY_NONE, REMEDY_RUN, REMEDY_WRITE_BACK };

struct finding {
    const char *cause; /* such as "slow-opens" */
    double seconds;
    double parts[PART_COUNT]; /* the same by the parts of the bar; all 0 in a comparison */
    const char *summary;      /* what the time went to: "opening and looking up files" */
    char evidence[REPORT_TEXT], advice[REPORT_TEXT];
    enum remedy remedy;
    char command[REPORT_TEXT]; /* to try; may be empty */
    /* If that has "COMMAND" from `job_at` on, since the job's own is too long to show or spans
     * lines, this is the job's own, raw. Otherwise it is NULL. */
    const char *job;
    size_t job_at;
    struct location location; /* raw; its texts may be empty */
};

/* One of many runs, which took far longer than their median. */
struct straggler {
    char file[RECORD_PATH], host[RECORD_NAME]; /* raw */
    double elapsed;
    const char *cause; /* the first finding against the median run, or NULL */
};

/* One of many runs. */
struct task {
    const char *file;       /* raw */
    char host[RECORD_NAME]; /* raw */
    double elapsed, seconds[ACT_COUNT];
    bool lags;
    const char *cause; /* its own first finding, or NULL */
};

struct report {
    char verdict[REPORT_TEXT];

    /* The run that the bar shows. Of two it is the second, and of many the slowest. */
    const struct record *record;
    const struct record *baseline; /* NULL for one run; the first of two; the median of many */

    double predicted; /* estimated seconds under `hither run`; 0 if none is given */
    size_t finding_count, note_count;
    struct finding findings[REPORT_FINDINGS];
    char notes[REPORT_NOTES][REPORT_TEXT]; /* what could not be seen */

    /* For a directory of records; `run_count` is 0 otherwise. */
    size_t run_count, straggler_count;
    double fastest, median, slowest;
    struct straggler stragglers[REPORT_STRAGGLERS]; /* slowest first */
    size_t task_count;
    const struct task *tasks;       /* the slowest REPORT_TASKS, slowest first */
    char interference[REPORT_TEXT]; /* whether the jobs slow each other down */
};

/* Explains one run. */
void report_on_run(const struct record *record, struct report *out);

/* Explains why one run was slower than another. The slower is taken for the bad one, whichever
 * comes first. */
void report_on_pair(const struct record *good, const struct record *bad, struct report *out);

/* Many records of similar jobs, as from a job array. Only a few figures of each stay in memory. */
struct run_set;

/* Returns an empty set, or NULL if memory runs out. */
struct run_set *run_set_create(void);
void run_set_free(struct run_set *set);

/* Adds a record, or the records in a directory. There it skips the files that are no records, and
 * counts those that cannot be read in a note. Returns 0, or an error as record_load does. */
int run_set_add(struct run_set *set, const char *path);

/* Says which runs lag, and whether they slow each other down. The report is valid as long as the
 * set. Returns 0, -ENOENT if the set is empty, or an error as record_load does. */
int report_on_many(struct run_set *set, struct report *out);

/* The records of one job's ranks. Only a few figures of each stay in memory. */
struct rank_set;

/* Returns an empty set, or NULL if memory runs out. */
struct rank_set *rank_set_create(void);
void rank_set_free(struct rank_set *set);

/* Where a rank's record is from. */
struct rank_origin {
    const char *launch, *node;
    uint64_t rank;
    const char *file;
};

/* Adds a rank, whose record has this text. Returns whether that was of any use. */
bool rank_set_add(struct rank_set *set, const struct rank_origin *origin, const char *text,
                  size_t size);

/* Adds the ranks to the record of the job that started them. If its time went to them, that record
 * becomes the slowest rank's. */
void rank_set_conclude(struct rank_set *set, const struct attendance *attendance,
                       struct record *job);
