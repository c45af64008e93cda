/* What a job's processes have loaded: libraries, mapped data, and variables of the environment. */
#pragma once

#include "why/sample_paths.h"
#include "why/sample_threads.h"

/* For each of a record's settings, the CPU time of the process that it came from. Where processes
 * differ, the value of the one that has computed most is kept. Starts as all zeros. */
struct setting_weights {
    uint64_t of[RECORD_SETTINGS];
};

/* Adds the libraries and settings that a process has now. `first` is its first thread. */
void software_record(struct mount_tables *tables, struct thread *first,
                     struct setting_weights *weights, struct record *record);

/* The file that a process's page faults are most likely for, since the kernel does not say. A
 * remote file goes before a local one, then data before code, then the largest. */
const struct mapping *software_mapping(struct mount_tables *tables, struct thread *first);
