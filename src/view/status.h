/* What `hither status` prints. */
#pragma once

#include "shm/stats.h"

#include <stdio.h>

/* One live run, as it was seen. */
struct run_status {
    int pid; /* of its `hither`, or of its job if that `was_killed` */
    bool was_killed, lacks_helper;
    const char *cache;
    char command[STATS_TEXT];
    uint32_t launches; /* of srun or mpirun, whose ranks are in other runs */
    usec_t elapsed;
    struct totals totals;
    uint64_t fetched_bytes, backlog_files, backlog_bytes;
    double read_rate, fetch_rate; /* bytes a second, between two readings */
};

/* Each prints `count` runs, which may be none. */
void status_print(const struct run_status *runs, size_t count, FILE *out);
void status_print_json(const struct run_status *runs, size_t count, FILE *out);
