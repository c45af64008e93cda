/* What the job did to its files: as far as the samples show it, and from the meter's table. */
#pragma once

#include "why/sample_paths.h"
#include "why/sample_threads.h"

enum { WORKING_SET_SLOTS = 1 << 14 };

/* The remote files that the job was seen waiting for, as a hash table. Starts as all zeros. */
struct working_set {
    uint64_t hashes[WORKING_SET_SLOTS];
    uint8_t visits[WORKING_SET_SLOTS]; /* how often a thread came to it from another, up to 3 */
    uint64_t seen, seen_once, seen_twice, bytes;
    struct large_file {
        char *path; /* or NULL */
        uint64_t size;
    } largest[BANDWIDTH_READERS];
};

/* A thread has come to the file at `path`, which has this hash. */
void working_set_add(struct working_set *files, const char *path, uint64_t hash, uint64_t size);

/* Estimates from that sample how many files the job uses and their size, and sets `files` and
 * `footprint`. There are no more files than `opens`, unless that is 0. */
void working_set_estimate(const struct working_set *files, uint64_t opens, struct record_work *out);

void working_set_free(struct working_set *files);

/* Threads' seconds of computing, by the index of the meter's file that they held to read it once
 * more. Starts as all zeros. */
struct file_times {
    double computing[METER_FILES];
};

/* The thread has been computing, or waiting to, for `seconds`. */
void file_times_add(struct file_times *times, const struct meter *meter,
                    const struct thread *thread, double seconds);

/* Sets the record's groups of files and its busy files, and marks the directories that the job has
 * made. */
void files_report(const struct file_times *times, struct meter *meter, struct mount_tables *tables,
                  struct record *record);
