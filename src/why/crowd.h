/* Many records of like jobs, as from a job array: which lag, and whether they slow each other. Only
 * a few figures of each are kept in memory. */
#pragma once

#include "why/report.h"

struct crowd;

/* NULL if memory runs out. */
struct crowd *crowd_create(void);
void crowd_free(struct crowd *crowd);

/* These return 0, or an error as record_load does. Files in a directory that are no records, or
 * cannot be read, are passed over and counted in a note. */
int crowd_add(struct crowd *crowd, const char *file);
int crowd_add_dir(struct crowd *crowd, const char *dir);

/* False if there is no record. The report lasts as long as the crowd. */
bool crowd_report(struct crowd *crowd, struct report *out);
