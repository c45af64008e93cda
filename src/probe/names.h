/* The latency of requests that move no data. */
#pragma once

#include "probe/find_files.h"

/* Of names in `dir` that do not exist, since no client has those in its cache. */
void measure_lookups(struct trial *trial, const char *dir, double seconds);

void measure_opens(struct trial *trial, const struct file_search *file_search, double seconds);

/* Takes and drops a lock on a file of the probe's own. Of another's it only asks, so that no job is
 * kept waiting. */
void measure_locks(struct trial *trial, const char *file, bool is_own, double seconds);
