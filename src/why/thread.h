/* What is remembered about one thread of the job from one look to the next. */
#pragma once

#include "why/places.h"

#include <sched.h>

/* The kernel's running totals. */
struct thread_totals {
    double user, system;
    uint64_t major_faults, read_bytes, written_bytes, reads, writes;
};

/* Where the thread was last seen reading. */
struct reading {
    uint64_t file, offset, run_start, read_bytes;
};

/* The mapped file that a process's page faults are taken to be for. */
struct mapping {
    char *path; /* NULL if there is none */
    bool is_code;
    uint64_t size;
    double read_at;
    bool is_read, has_loader, has_meter, has_cache; /* the last two are our libraries */
};

struct thread {
    pid_t pid, tid;
    bool is_new, is_gone;
    double found_at;

    uint64_t ran, queued, slices; /* nanoseconds on a CPU and waiting for one, and turns */
    double lately_ran, lately_queued;
    uint64_t ran_at_round;
    struct thread_totals totals;

    enum activity activity; /* ACT_COMPUTE also while it waits for a CPU */
    bool placed;            /* `place` is that of `activity`, or of the last wait for storage */
    bool wrote_last, faults_on_code, is_unreachable, is_stopped;
    double unanswered; /* seconds for which it has not left its wait for storage */
    struct place place;
    uint64_t file; /* a hash of the last path that it waited for */
    struct reading reading;

    /* For a process's first thread. */
    struct mapping mapping;
    double visit_at;
};

/* Adds the CPUs that the thread may use. */
static inline void thread_add_cpus(const struct thread *thread, cpu_set_t *cpus)
{
    cpu_set_t own;
    if (sched_getaffinity(thread->tid, sizeof own, &own) == 0)
        CPU_OR(cpus, cpus, &own);
}
