/* Finds what a thread is doing at this instant, and for which file it waits. It goes by the
 * thread's system call, or by its wait channel where the kernel hides the call. */
#pragma once

#include "why/sample_paths.h"
#include "why/sample_threads.h"

enum { WORKING_SET_SLOTS = 1 << 14 };

/* The remote files that the job was seen waiting for, as a hash table. Starts as all zeros. */
struct working_set {
    uint64_t hashes[WORKING_SET_SLOTS];
    uint8_t visits[WORKING_SET_SLOTS]; /* how often a thread came to it from another, up to 3 */
    uint64_t seen, seen_once, seen_twice, bytes;
};

struct activity_context {
    struct thread_set *set;
    struct mount_tables tables;
    struct meter *meter; /* may be NULL */
    bool blind;          /* set once the kernel has hidden a system call */
    struct working_set files;
};

/* Sets the thread's activity and location, or marks it as gone. */
void activity_identify(struct activity_context *context, struct thread *thread);

/* Estimates from that sample how many files the job uses and their size, and sets `files` and
 * `footprint`. There are no more files than `opens`, unless that is 0. */
void working_set_estimate(const struct working_set *files, uint64_t opens, struct record_work *out);
