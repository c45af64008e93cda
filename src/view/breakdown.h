/* The figures that the text, the JSON and the page of a report have in common. */
#pragma once

#include "why/report.h"

#define THREADS_NOTE                                                                               \
    "Threads share each instant; other waits count only while all threads are idle."

enum { COSTLIEST_DIRS = 10 };

/* One bar. */
struct breakdown {
    const char *name; /* such as "median"; empty if it is the only one */
    const struct record *record;
    double seconds[PART_COUNT];
    double total; /* the elapsed time, or the sum of the parts if that is more */
};

/* The baseline, if there is one, and then the run. */
struct bars {
    size_t count;
    struct breakdown each[2];
    double scale; /* the greater total */
};

/* The bars that show where the time of a report's runs went. */
struct bars bars_of(const struct report *report);

/* Whether a part is large enough in some bar to be in the legend. */
bool part_matters(const struct bars *bars, enum part part);

/* `part` over `whole`, kept between 0 and 1 whatever the numbers are. */
double share_of(double part, double whole);

/* Lists the directories in which the job waited for storage, costliest first. Returns how many. */
size_t costliest_dirs(const struct record *record, const struct dir *out[static COSTLIEST_DIRS]);
