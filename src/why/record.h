/* A run record: all that is known about how one job spent its time. Its size is fixed, however long
 * the job ran and however many files it touched. Times are measured figures in seconds, and texts
 * are raw bytes. The names of members are keys in the file; see record_file.c. */
#pragma once

#include "node/nfs_stats.h"
#include "probe/bandwidth.h"
#include "shm/launchers.h"
#include "shm/meter.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    RECORD_NAME = 128,
    RECORD_PATH = 512,
    RECORD_COMMAND = 8192,
    RECORD_DIRS = 512,
    RECORD_LIBRARIES = 256,
    RECORD_SETTINGS = 64,
    RECORD_MOMENTS = 240,
    RECORD_BUSY_FILES = 8,
    RECORD_SEARCHES = 4,
    RECORD_NFS_MOUNTS = 4,
    RECORD_RANKS = 32,
};

/* A program that is refused a lock this often is waiting for it. */
enum { LEAST_REFUSALS = 3 };

/* A call that gets no answer for this many seconds has stalled. */
#define LEAST_STALL 0.7

/* For this many seconds after a wait, a thread is slowed by the work of the request and by its cold
 * caches. */
#define SHORT_SLICE 0.0003

/* The parts into which a report divides the time. Each is one or more activities. */
enum part {
    PART_COMPUTING,
    PART_CPU_WAIT,
    PART_OPENS,
    PART_READS,
    PART_WRITES,
    PART_SYNCS,
    PART_LOCKS,
    PART_FAULTS,
    PART_OTHER,
    PART_COUNT,
};

enum record_mode {
    MODE_WATCHED,  /* hither why -- CMD */
    MODE_SPED_UP,  /* hither run --record */
    MODE_ATTACHED, /* hither why --pid */
};

/* The meter's counts and timings of one kind of call, over all threads. */
struct calls {
    uint64_t count, bytes;           /* of all calls; all reads are under ACT_READ_SMALL */
    uint64_t slow_count, slow_bytes; /* of those that waited */
    double slow_seconds;
    double futile_seconds;             /* of those, in calls that failed or concerned a directory */
    uint64_t missing_count;            /* of those, the calls for names that do not exist */
    uint64_t buckets[LATENCY_BUCKETS]; /* of the slow ones; see latency_bucket_start */
};

/* A directory and the mount that it lies on. */
struct location {
    char path[RECORD_PATH], mount[RECORD_PATH], type[RECORD_NAME];
    bool remote;
    bool keeps_listings; /* `hither run` can cache listings and missing names there */
};

/* The waiting in one directory. When there are too many, the cheapest are merged into their
 * parents. */
struct dir {
    struct location location;
    double seconds[ACT_COUNT];
    uint64_t listings;   /* that the sampler saw begin */
    uint64_t made_parts; /* how many parts at the end of its path the job has made */
};

/* A file that the job opened many times, or a directory that it listed many times. */
struct busy_file {
    char path[RECORD_PATH];
    struct location location;
    bool is_dir;
    uint64_t size, opens, read_bytes;
    /* In threads' seconds: the slow calls on it, and the computing while it was open to be read
     * once more. */
    double waiting, computing;
};

/* Looks for libraries, modules or programs along one search path. */
struct search {
    char name[RECORD_NAME];   /* its variable, or RPATH_NAME */
    struct location location; /* that holds the directories that were visited */
    uint64_t length;          /* how many directories it names; 0 if not known */
    uint64_t visited;         /* how many of them the job was found waiting for */
    double seconds;           /* of all threads */
};

#define RPATH_NAME "RPATH"

/* What a sampled instruction did with floating-point numbers. */
enum instruction {
    INSTRUCTION_OTHER,
    INSTRUCTION_SCALAR,
    INSTRUCTION_NARROW, /* arithmetic on the vectors that even the oldest x86-64 has */
    INSTRUCTION_WIDE,   /* anything on wider vectors */
    INSTRUCTION_COUNT,
};

struct library {
    char path[RECORD_PATH];
    uint64_t size; /* up to the end of its code */

    /* For a BLAS: threads' seconds of computing in it and, on a CPU with AVX2, the instructions
     * that they were at. */
    double seconds;
    uint64_t instructions[INSTRUCTION_COUNT];
};

/* What the kernel's NFS client counted for a mount while the job ran, other jobs included. */
struct nfs_mount {
    char mount[RECORD_PATH];
    struct nfs_times all, small; /* the second has the requests that move no data */
    double resending;            /* the part of `all.queue` in which requests were sent again */
    double best_round_trip;      /* the mean of small requests, at the best of times; 0 if none */
};

struct named_value {
    char name[RECORD_NAME], value[RECORD_PATH];
};

/* One step of the timeline, `moment_length` long. */
struct moment {
    double cpu_seconds; /* that all threads together computed */
    double seconds[PART_COUNT];
};

struct record_cpu {
    char model[RECORD_NAME];
    uint64_t present;    /* the node's CPUs */
    uint64_t allowed;    /* those that the job's runnable threads could use, on average */
    double quota;        /* in CPUs; 0 for none */
    double speed;        /* steps of a fixed loop in a microsecond of CPU time; 0 if not measured */
    double user, system; /* of all processes */
    /* The parts of seconds[ACT_CPU_WAIT] that are due to the quota, to the job having more runnable
     * threads than CPUs, and to the hypervisor. */
    double throttled, crowded, stolen;
    double used;     /* seconds that anyone used of the job's CPUs; 0 if not known */
    double runnable; /* threads, on average while any was */
    bool has_avx2;
    bool unprofiled; /* the kernel would not show which code ran */
};

struct record_memory {
    uint64_t limit;
    uint64_t evicted, refaulted; /* bytes that left memory, and that were needed again */
};

struct record_work {
    uint64_t processes;                 /* that were ever seen */
    uint64_t threads;                   /* the most at one time */
    uint64_t read_bytes, written_bytes; /* of files, and not of pipes */
    uint64_t major_faults;
    uint64_t wakeups;          /* times that a thread got a CPU */
    double unbroken;           /* seconds of CPU time in long stretches with no wait */
    uint64_t files, footprint; /* the remote files that it used, and their bytes (estimates) */
    uint64_t made_dirs;        /* up to METER_MADE_DIRS */
    uint64_t refused_locks;
    uint64_t opens_after_input; /* the first opens after input from outside the job */
    bool shares_memory;    /* with other processes, through a file in /dev/shm that has a name */
    double database_locks; /* threads' seconds of waiting for SQLite's locks */
    double unreachable;    /* seconds of waiting in processes that no library can be loaded into */
    double skipped;        /* seconds of waiting for files that --skip keeps out of the cache */
    double stalled;        /* the sum of the record's `stalls`; release 0.1.0 has only this */
    double doubtful;       /* seconds of waiting that count, but may have held nothing up */
    double longest_stall;
    double reading;       /* seconds in which any thread waited for a read or a page fault */
    double code_faults;   /* the part of seconds[ACT_FAULT] that was for program code */
    double other_waiters; /* processes on the node that waited for network storage, on average */
    char launcher[LAUNCHER_NAME]; /* one that the job ran and that was not followed, or "" */
    double launcher_wait;         /* the part of seconds[ACT_OTHER] in which such a one ran */
    bool has_launched;            /* it ran one that was followed */
};

/* Which of a job's ranks hither has heard from. */
struct attendance {
    uint64_t launches, incomplete; /* starts of a launcher; those with ranks that are missing */
    uint64_t heard, nodes;
    char missing[RECORD_PATH]; /* in the first such launch, in words: "rank 2 of srun's 4, on n2" */
};

#define UNHEARD_CAUSES                                                                             \
    "A node may lack hither or the --state folder, or the program may be static; ranks.md in the " \
    "manual has all causes."

struct rank_figures {
    uint64_t rank;
    char host[RECORD_NAME], command[RECORD_NAME];
    double elapsed, seconds[ACT_COUNT];
    double lost;             /* to all its findings */
    char cause[RECORD_NAME]; /* of the first of those, or "" */
    bool lags;               /* it took far longer than the median rank */
};

/* For a job that has started ranks with a launcher. */
struct record_ranks {
    struct attendance attendance;
    double job_elapsed;
    double busy, delay; /* over all launches: the longest time of a rank, and its greatest loss */
    double median_elapsed;           /* in the launch of the slowest */
    char first_failure[RECORD_PATH]; /* in words; "" if all ranks ended well */
    /* The rest of the record is of the slowest rank, but for the job's command and its status. */
    bool is_of_slowest;
    uint64_t alike;               /* the ranks with the same cause as the slowest */
    char difference[RECORD_PATH]; /* between that and the median rank, if it lags */
    size_t slowest_count;
    struct rank_figures slowest[RECORD_RANKS];
};

/* Some of the remote files that the meter saw. */
struct file_group {
    uint64_t count, size, opens, read_bytes;
    double opening, reading; /* threads' seconds; the first has lookups, locks and closes too */
};

enum file_use {
    USE_SMALL,   /* only read, and so small that `hither run` fetches it at once */
    USE_DENSE,   /* larger, and much of it was read */
    USE_SPARSE,  /* larger, and little of it was read with calls */
    USE_MADE,    /* written from its start */
    USE_UPDATED, /* appended to or changed, but not written anew */
    USE_LISTED,  /* a directory */
    USE_COUNT,
};

/* What `hither run` would have to work with, on this node and with these settings. */
struct record_outlook {
    bool is_known;
    uint64_t cache_room;
    bool looks_ahead, writes_back, has_frozen;
    struct bandwidth storage;
};

struct record {
    enum record_mode mode;
    char command[RECORD_COMMAND]; /* as a shell would take it */
    char host[RECORD_NAME], kernel[RECORD_NAME], job_id[RECORD_NAME];
    double started; /* since 1970 */
    double elapsed;
    bool finished;   /* false if it was saved while the job ran */
    int exit_status; /* as a shell gives it; -1 if not known */
    bool sped_up;    /* by `hither run`, whatever made the record */
    bool stopped;    /* by a signal, when the record ends */
    bool blind;      /* the kernel hid some threads' system calls */
    bool metered;    /* the meter's timings are included */

    /* Each instant is shared among the threads that compute, or wait for a CPU or for storage.
     * Other waits count only while there is no such thread. So these add up to `elapsed`. Waits
     * that held nothing up have no share; see sample_overlap.h. */
    double seconds[ACT_COUNT];
    double overlapped[ACT_COUNT];     /* the share that those would have had */
    double stalls[ACT_COUNT];         /* the part of `seconds` in calls that stalled */
    double thread_seconds[ACT_COUNT]; /* not shared, but added up */
    struct calls calls[ACT_CALLS];
    struct record_cpu cpu;
    struct record_memory memory;
    struct record_work work;
    struct file_group groups[USE_COUNT];
    struct record_outlook outlook;
    struct record_ranks ranks;

    size_t busy_count, search_count, nfs_count;
    struct busy_file busy[RECORD_BUSY_FILES];
    struct search searches[RECORD_SEARCHES];
    struct nfs_mount nfs[RECORD_NFS_MOUNTS];

    size_t dir_count, library_count, setting_count, moment_count;
    double moment_length;
    struct dir dirs[RECORD_DIRS];
    struct library libraries[RECORD_LIBRARIES];
    struct named_value settings[RECORD_SETTINGS]; /* variables from an allow-list */
    struct moment moments[RECORD_MOMENTS];
};

/* Copies a record, except for the unused ends of its lists, which are most of it and would take
 * milliseconds to touch. */
void record_copy(struct record *to, const struct record *from);

/* Names for JSON, such as "read_random" and "cpu_wait". */
const char *activity_key(enum activity activity);
const char *part_key(enum part part);
const char *use_key(enum file_use use);

/* Names for people, such as "reads after a jump" and "waiting for a CPU". */
const char *activity_label(enum activity activity);
const char *part_label(enum part part);

/* The part that an activity belongs to. */
enum part part_of(enum activity activity);

/* Adds up an array by activity into one part. */
double part_seconds(const double seconds[static ACT_COUNT], enum part part);

/* All the waiting for storage in an array by activity. */
double storage_seconds(const double seconds[static ACT_COUNT]);

/* Threads' seconds in the calls of a part, as the meter timed them, unless the samples show clearly
 * more. */
double timed_seconds(const struct record *record, enum part part);

/* The seconds in which any thread waited for data. Release 0.1.0 did not record them, and for its
 * records this gives the share of the run that went to such waits. */
double reading_seconds(const struct record *record);

/* The latency that `share` of the slow calls stayed under; 0 if there were none. */
double calls_quantile(const struct calls *calls, double share);

/* Moves to the parent directory, unless this is the mount point. Says whether it did. */
bool location_go_up(struct location *location);

/* The entry of a directory, which is added if need be. NULL if there is no room. It is valid until
 * the next call. */
struct dir *dirs_entry(struct record *record, const struct location *location);

/* Merges the directories that hardly matter into their parents, and puts the costliest first. */
void dirs_finish(struct record *record);

/* Whether any directory has seconds in the activities that `weights` counts. If so, `out` is the
 * deepest directory that holds most of them, on the mount that has the most. */
bool dirs_blame(const struct record *record, const double weights[static ACT_COUNT],
                struct location *out);

/* The share of those weighted seconds that was spent on remote mounts, from 0 to 1. */
double dirs_remote_share(const struct record *record, const double weights[static ACT_COUNT]);

/* The last component of a library's path. */
const char *library_name(const char *path);

/* "BLAS", "OpenMP" and so on, for a library that is known to decide a job's speed; or NULL. */
const char *library_family(const char *path);

/* Whether the record has a library of that family. */
bool has_library_family(const struct record *record, const char *family);

/* The value of a variable, or NULL. */
const char *setting_value(const struct record *record, const char *name);

/* Whether a record may hold the variable. Only those on a list may, since the environment is full
 * of secrets. */
bool setting_is_recorded(const char *name);

/* Whether the variable itself sets threads or speed, rather than where software is found. */
bool setting_tunes(const char *name);
