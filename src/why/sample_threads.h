/* The threads of a job, which are those of one process and of all its descendants, and what is
 * remembered about each from one sample to the next. Only the sampler's thread uses a set. */
#pragma once

#include "sys/clock.h"
#include "why/record.h"

#include <sched.h>
#include <sys/types.h>

enum { MAX_EXCLUDED = 5 };

/* The name of the process that is the parent of a rank, and that records it. */
#define RANK_PARENT_NAME "hither-rank"

/* The kernel's running totals for a thread. */
struct thread_totals {
    double user, system;
    uint64_t major_faults, read_bytes, written_bytes, reads, writes;
};

/* Where a thread was last seen reading. */
struct read_position {
    uint64_t file; /* a hash of its path */
    uint64_t offset;
    uint64_t run_start;  /* the offset from which it has read in a row */
    uint64_t read_bytes; /* the thread's total at that time */
};

/* What a process's memory maps showed. */
struct mapping {
    char *path; /* the file that its page faults are taken to be for, or NULL */
    bool is_code;
    uint64_t size;
    usec_t read_at;
    bool is_read;              /* the maps could be read */
    bool has_loader;           /* it is linked dynamically */
    bool has_meter, has_cache; /* libhither-meter.so and libhither.so */
    bool is_followed;          /* libhither-rank.so, so it is a launcher or a part of one */
};

/* The code of a BLAS in a process's memory. */
struct code_range {
    uint64_t start, end;
    size_t library; /* its index in the record */
};

enum { CODE_RANGES = 8 };

/* How a thread spends a wait that is not for storage. */
enum idleness {
    IDLE_FOR_OTHERS, /* on a pipe, a child, a socket or a lock, or it is not known */
    IDLE_PARKED,     /* on another thread, with no timeout */
    IDLE_ALONE,      /* asleep, on a device such as a GPU, or until a timeout */
};

/* What a thread did while those that it owns waited for storage; see sample_overlap.h. Times are in
 * those threads' seconds. */
struct overlap {
    double asleep, busy; /* it went on meanwhile: sleeping, or computing or waiting for storage */
    double waited;       /* it waited for others meanwhile */
    double slack;        /* it went on, and they had nothing to do */
    uint64_t waits;      /* times that it began to wait for them */
    uint64_t strays;     /* times that one found work although it had not run */

    /* Its wakes from sleep: all, those at which a thread had nothing to do, those after which such
     * a thread had work, and those in a row since its threads were last active. */
    uint64_t wakes, chances, releases, lone_wakes;
    uint64_t repeats;  /* releases at the very next wake after another */
    bool has_released; /* at its last wake */
};

struct profile;

struct thread {
    pid_t pid, tid;
    pid_t parent; /* of its process, once it has been found active */
    bool is_gone;
    bool has_run; /* since the last sample */
    usec_t found_at;

    /* From schedstat: nanoseconds on a CPU and waiting for one, and the number of time slices. */
    uint64_t ran, queued, slices;
    double recent_ran, recent_queued;           /* the first two in seconds, decaying with age */
    uint64_t ran_at_refresh, slices_at_refresh; /* when `totals` were last refreshed */
    struct thread_totals totals;
    unsigned refreshes_since_read; /* in which it had run, and had read nothing */
    struct profile *profile;       /* or NULL */

    enum activity activity;   /* ACT_COMPUTE also while it waits for a CPU */
    enum idleness idleness;   /* for ACT_OTHER */
    usec_t timeout_at;        /* of the wait that it is in, or 0 */
    bool has_timed_out;       /* its last wait with a timeout lasted until then */
    struct location location; /* of `activity`, or of the last wait for storage */
    bool has_location;
    bool wrote_last; /* its last call on a file, other than a close, changed something */
    bool faults_on_code, is_stopped;
    bool is_unreachable; /* no library can be preloaded into its process */
    bool is_skipped;     /* --skip keeps the file that it waits for out of the cache */
    bool starts_listing; /* it is reading the first entries of a directory */
    size_t search_dir;   /* one more than the index of the one that it is looking in, or 0 */
    double unanswered;   /* seconds for which it has not left its wait for storage */
    uint64_t file;       /* a hash of the last path that it waited for */
    struct read_position reading;

    /* These are sample_overlap.c's. */
    struct overlap overlap;
    bool has_waited;    /* for storage, ever */
    bool is_overlapped; /* its owner is going on without it */
    bool was_slack, was_awaiting;
    struct owned_threads {
        unsigned active, asleep, slack; /* at this sample */
        unsigned idled,
            released;     /* had nothing to do at the last sample; of those, have run since */
        unsigned waiting; /* for storage, while it waits for others */
        bool computes;    /* one in its own process does */
    } owned;

    /* These are used in a process's first thread only. */
    struct mapping mapping;
    bool is_unfollowed_launcher;
    usec_t inspect_at; /* when its software is next recorded */
    struct code_range code[CODE_RANGES];
    size_t code_count;
    uint64_t input_pipe, output_pipe; /* the inodes of its stdin and stdout, or 0 for no pipe */
    pid_t consumer;                   /* the process that reads `output_pipe`, or 0 */
};

/* The caller sets the first three members and zeroes the rest. */
struct thread_set {
    pid_t root;
    pid_t reaper;                 /* this process if it adopts the job's orphans, or 0 */
    pid_t excluded[MAX_EXCLUDED]; /* children of the reaper that are not the job's */

    struct thread **threads; /* sorted by id */
    size_t count, capacity;
    uint64_t processes; /* that were ever seen */
    pid_t probed;       /* the newest id that threads_add_new has tried */
};

/* Adds the threads that have started since the last call, at a cost that does not grow with the
 * number of processes on the node. It can miss some. */
void threads_add_new(struct thread_set *set);

/* Adds all of the job's threads, by going through every process of the node. If `count_waiters`, it
 * returns how many other processes are waiting for network storage. */
unsigned threads_scan_node(struct thread_set *set, bool count_waiters);

/* The thread with this id, or NULL. */
struct thread *threads_find(const struct thread_set *set, pid_t tid);

/* Reaps a thread that has ended, if it is an orphan that this process has adopted. */
void threads_reap(const struct thread_set *set, const struct thread *thread);

/* Forgets the threads that are marked as gone. */
void threads_prune(struct thread_set *set);

/* Frees all threads. The set must not be used afterwards. */
void threads_free(struct thread_set *set);

/* Adds the CPUs that the thread may use to `cpus`. */
void thread_add_cpus(const struct thread *thread, cpu_set_t *cpus);

/* The process that `id` is or is a thread of, or -ESRCH if that has ended. */
pid_t process_of(uint64_t id);

struct command_line {
    char text[RECORD_COMMAND + 1];
    char *words[RECORD_COMMAND + 1]; /* into `text`, and then NULL */
};

/* Reads the start of a process's arguments, or its name if it has none. */
void process_command_line(pid_t pid, struct command_line *out);
