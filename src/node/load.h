/* What the processes of this host take of it, for placing jobs on workstations.
 *
 * A job's supervisor shows what is reserved for the job in its process title, where all users can
 * read it. So a reservation needs no file, and ends with its process however that ends. */
#pragma once

#include "node/kernel.h"
#include "sys/clock.h"

#include <stdbool.h>
#include <sys/types.h>

struct reservation {
    uint64_t cpus, memory;
    uint64_t gpus; /* a bit for each, by nvidia-smi's index */
};

/* The name of a process that holds a reservation, and the first word of its title. */
#define RESERVATION_NAME "hither-job"

struct reservation_title {
    char text[96];
};
struct reservation_title reservation_title(struct reservation reservation);

/* Whether `title` is that of a reservation, which is then in `out`. */
bool reservation_parse(const char *title, struct reservation *out);

/* The name of a process that waits for room. */
#define WATCHER_NAME "hither-watch"

enum { LOAD_MOST_JOBS = 256 };

/* All the reservations on this host. */
struct load {
    struct reservation reserved;
    uint64_t untouched;         /* reserved memory that its job has not used yet */
    usec_t youngest;            /* the age of the latest job, or 0 if there is none */
    pid_t jobs[LOAD_MOST_JOBS]; /* their supervisors, as far as they fit */
    size_t job_count, watchers;
};

/* Returns 0 or a negative errno. */
int load_read(struct load *out);

/* Whether one of its jobs has ended since. This is cheap. */
bool load_has_lost_job(const struct load *load);

/* A process, as a scan of /proc has found it. */
struct scanned {
    pid_t pid;
    struct task_stat stat;
    usec_t age;
    bool is_supervisor;
    /* For a supervisor: what it has reserved, and what all of its job uses. */
    struct reservation reserved;
    uint64_t memory;
    double cpus;
};

struct process_scan {
    struct scanned *items; /* by pid */
    size_t count, capacity;
};

struct cpu_use {
    double reserved, unreserved; /* in CPUs */
};

/* What was used between two scans of the processes. It changes the figures of the second. */
struct cpu_use load_between(const struct process_scan *before, struct process_scan *after,
                            double seconds);

/* How many CPUs are in use beyond what is reserved. It watches the host for a moment. */
double load_unreserved_cpus(void);
