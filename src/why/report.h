/* What records mean: a verdict, and findings ranked by the seconds that they cost. The texts are
 * plain sentences, in which users' text has been through show(). */
#pragma once

#include "why/record.h"

enum { REPORT_TEXT = 1536, REPORT_FINDINGS = 24, REPORT_NOTES = 6, REPORT_STRAGGLERS = 32 };

struct finding {
    const char *cause; /* such as "slow-opens" */
    double seconds;
    const char *summary; /* what the time went to: "opening and looking up files" */
    char evidence[REPORT_TEXT], advice[REPORT_TEXT];
    char command[REPORT_TEXT];                                    /* to try; may be empty */
    char dir[RECORD_PATH], mount[RECORD_PATH], type[RECORD_NAME]; /* raw; may be empty */
};

/* One of many runs. */
struct run_name {
    char file[RECORD_PATH], host[RECORD_NAME]; /* raw */
    double elapsed;
    const char *cause; /* the first finding against the median run, or NULL */
};

struct report {
    char verdict[REPORT_TEXT];

    /* The run that the bar shows. Of two it is the second, and of many the slowest. */
    const struct record *record;
    const struct record *baseline; /* NULL for one run; the first of two; the median of many */

    double predicted; /* an estimate of the time under `hither run`; 0 if that would not help */
    size_t finding_count, note_count;
    struct finding findings[REPORT_FINDINGS];
    char notes[REPORT_NOTES][REPORT_TEXT]; /* what could not be seen */

    /* For a directory of records; `run_count` is 0 otherwise. */
    size_t run_count, straggler_count;
    double fastest, median, slowest;
    struct run_name stragglers[REPORT_STRAGGLERS]; /* slowest first */
    char interference[REPORT_TEXT];                /* whether the jobs slow each other down */
};

void report_on_run(const struct record *record, struct report *out);

/* The slower of the two is taken for the bad one, whichever comes first. */
void report_on_pair(const struct record *good, const struct record *bad, struct report *out);
