/* The meter: shared memory in which libhither-meter.so counts and times a job's file calls. It
 * belongs to the job's parent, so a process that is killed loses nothing.
 *
 * The parent sets the members that are not atomic before the job starts. Any thread of the job
 * updates the others with relaxed order, and the parent's sampler reads them at any time, so
 * figures that belong together may be one call apart. */
#pragma once

#include "sys/clock.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define METER_VARIABLE "HITHER_METER" /* "SEGMENT.TOKEN", in hexadecimal */
#define METER_MAGIC UINT64_C(0x68696d6574720003)

/* What a thread can be doing. Those before ACT_CALLS are calls on files. */
enum activity {
    ACT_OPEN,
    ACT_LOOKUP, /* stat, access and the like */
    ACT_LIST,   /* reading a directory's entries */
    ACT_CLOSE,
    ACT_CHANGE,      /* creating, renaming, removing, setting attributes */
    ACT_READ_SMALL,  /* from the start of a file, before it counts as a stream */
    ACT_READ_RANDOM, /* after a jump */
    ACT_READ_STREAM,
    ACT_WRITE,
    ACT_SYNC,
    ACT_LOCK,
    ACT_CALLS,

    ACT_FAULT = ACT_CALLS,
    ACT_COMPUTE,
    ACT_CPU_WAIT,
    ACT_OTHER,  /* asleep, or waiting for a pipe, a child, a socket or a device */
    ACT_HIDDEN, /* blocked, and the kernel would not say on what */
    ACT_COUNT,
};

enum {
    STREAM_AFTER = 512 * 1024, /* bytes in a row */

    /* A call is slow if it takes this many microseconds longer than copying its bytes would. */
    SLOW_CALL = 64,
    LATENCY_STEPS = 4, /* buckets for each doubling, from SLOW_CALL up */
    LATENCY_BUCKETS = 20 * LATENCY_STEPS,

    METER_SHARDS = 16,
    METER_REFUSALS = 64,
    METER_PATH = 512,

    METER_FILES = 1 << 15,
    METER_RECENT = 256,
    METER_NAMES = 256,
    METER_HOLDINGS = 256,
    METER_MADE_DIRS = 256,

    MANY_OPENS = 8, /* a file that is opened this often gets its name noted */
};

/* The slow calls of one kind. */
struct meter_waits {
    _Atomic uint64_t count, bytes, microseconds;
    _Atomic uint64_t futile;  /* microseconds of those that failed, or concerned a directory */
    _Atomic uint64_t missing; /* how many of them failed because a name does not exist */
    _Atomic uint64_t buckets[LATENCY_BUCKETS];
};

/* A thread's last attempt at a lock that another process held. SQLite and many others then sleep
 * and try again, and this lets the sampler count that sleep as a wait for the lock. */
struct meter_refusal {
    _Atomic int tid, fd;
    _Atomic usec_t time; /* by time_now */
};

enum meter_file_flag {
    FILE_IS_DIR = 1,
    FILE_IS_WRITTEN = 2,
    FILE_IS_MADE = 4, /* by an open with O_TRUNC or O_EXCL, so the job has written all of it */
};

/* A file or a directory that the job has waited for, or has opened more than once. */
struct meter_file {
    _Atomic uint64_t key; /* a hash of its device and inode */
    _Atomic uint64_t device, size;
    _Atomic uint64_t opens, read_bytes;
    _Atomic uint64_t opening,
        reading; /* microseconds of slow calls; all but reads and writes, and reads */
    _Atomic uint32_t flags;
};

/* The path of a file that is opened often. Whoever changes `is_busy` from false to true may use the
 * rest, until it changes it back. Those changes are sequentially consistent. */
struct meter_name {
    _Atomic bool is_busy;
    _Atomic uint32_t file;
    char path[METER_PATH];
};

/* What the job does to each file. A file's number is one more than its index in `each`, so that 0
 * can stand for none. */
struct meter_files {
    _Atomic uint32_t count; /* of the numbers that were handed out; it may pass METER_FILES */
    _Atomic uint64_t unlisted_opens;           /* of files for which there was no room */
    _Atomic uint32_t numbers[2 * METER_FILES]; /* a hash table by key */
    struct meter_file each[METER_FILES];
    struct meter_name names[METER_NAMES];

    /* The paths that were opened lately, by their hash. */
    struct meter_recent {
        _Atomic uint64_t hash;
        _Atomic uint32_t opens, file;
        _Atomic uint32_t streak; /* the opens in a row that were found to be of that file */
    } recent[METER_RECENT];

    /* By thread id, modulo their number: the file that the thread has open to read it once more.
     * The sampler puts the thread's computing down to that. */
    struct meter_holding {
        _Atomic int tid;
        _Atomic uint32_t file;
    } holdings[METER_HOLDINGS];

    /* Hashes of the last names of the first directories that the job has made. */
    _Atomic uint32_t made_count;
    _Atomic uint64_t made[METER_MADE_DIRS];
};

struct meter {
    uint64_t magic, token;
    uint64_t outside_input; /* the inode of the job's standard input, which comes from outside */
    struct {
        /* All calls, fast or slow. Reads count as ACT_READ_SMALL here. */
        _Alignas(64) _Atomic uint64_t count[ACT_CALLS];
        _Atomic uint64_t bytes[ACT_CALLS];         /* to and from files */
        _Atomic uint64_t channel_bytes[ACT_CALLS]; /* to and from pipes, sockets and devices */
    } shards[METER_SHARDS];
    struct meter_waits waits[ACT_CALLS];
    _Atomic uint64_t opens_after_input; /* the first opens after input from outside the job */
    _Atomic uint64_t database_locks;    /* microseconds of the slow locks that were SQLite's */
    _Atomic uint64_t refused_locks;
    struct meter_refusal refusals[METER_REFUSALS]; /* by thread id, modulo their number */

    /* The path of some recent slow call, for when the kernel hides the job's system calls. The
     * sampler sets WANTED. One thread of the job changes that to WRITING, writes the path, and sets
     * READY, after which the sampler may read it. These changes are sequentially consistent. */
    _Atomic enum { SAMPLE_UNWANTED, SAMPLE_WANTED, SAMPLE_WRITING, SAMPLE_READY } sample;
    char sample_path[METER_PATH];

    struct meter_files files;
};

/* The bucket of the histogram that a latency falls in. */
static inline unsigned latency_bucket(uint64_t microseconds)
{
    uint64_t units = microseconds * LATENCY_STEPS / SLOW_CALL;
    if (units < LATENCY_STEPS)
        return 0;
    unsigned doublings = 61 - (unsigned)__builtin_clzll(units);
    uint64_t bucket = doublings * LATENCY_STEPS + (units >> doublings) % LATENCY_STEPS;
    return bucket < LATENCY_BUCKETS ? (unsigned)bucket : LATENCY_BUCKETS - 1;
}

/* The least latency that falls in a bucket, in microseconds. */
static inline uint64_t latency_bucket_start(unsigned bucket)
{
    return (uint64_t)(LATENCY_STEPS + bucket % LATENCY_STEPS) * (SLOW_CALL / LATENCY_STEPS)
           << bucket / LATENCY_STEPS;
}
