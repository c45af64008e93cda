/* What a job's processes have loaded: libraries, mapped data, and variables of the environment. */
#pragma once

#include "why/sample_paths.h"
#include "why/sample_threads.h"

/* The most bytes of a process's environment that are looked at. */
enum { MAX_ENVIRONMENT = 64 * 1024 };

/* Adds the libraries and settings that a process has now. `first` is its first thread. Where
 * processes differ in a setting, the value of the one that has computed most is kept. `weights` has
 * that CPU time for each of the record's settings, and starts as all zeros. */
void software_record(struct mount_tables *tables, struct thread *first,
                     uint64_t weights[static RECORD_SETTINGS], struct record *record);

/* The file that a process's page faults are most likely for, since the kernel does not say. A
 * remote file goes before a local one, then data before code, then the largest. */
const struct mapping *software_mapping(struct mount_tables *tables, struct thread *first);
