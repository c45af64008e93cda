/* The meter: shared memory in which libhither-meter.so counts and times a job's file calls. It
 * belongs to the job's parent, so a process that is killed loses nothing.
 *
 * The parent sets `magic` and `token` before the job starts. Any thread of the job updates the
 * counters and the refusals with relaxed atomics, and the parent's sampler reads them at any time,
 * so figures that belong together may be one call apart. */
#pragma once

#include "sys/clock.h"

#include <stdatomic.h>
#include <stdint.h>

#define METER_VARIABLE "HITHER_METER" /* "SEGMENT.TOKEN", in hexadecimal */
#define METER_MAGIC UINT64_C(0x68696d6574720002)

/* What a thread can be doing. Those before ACT_CALLS are calls on files. */
enum activity {
    ACT_OPEN,
    ACT_LOOKUP, /* stat, access, listing a directory */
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
};

/* The slow calls of one kind. */
struct meter_waits {
    _Atomic uint64_t count, bytes, microseconds;
    _Atomic uint64_t futile; /* microseconds of those that failed, or concerned a directory */
    _Atomic uint64_t buckets[LATENCY_BUCKETS];
};

/* A thread's last attempt at a lock that another process held. SQLite and many others then sleep
 * and try again, and this lets the sampler count that sleep as a wait for the lock. */
struct meter_refusal {
    _Atomic int tid, fd;
    _Atomic usec_t time; /* by time_now */
};

struct meter {
    uint64_t magic, token;
    struct {
        /* All calls, fast or slow. Reads count as ACT_READ_SMALL here. */
        _Alignas(64) _Atomic uint64_t count[ACT_CALLS];
        _Atomic uint64_t bytes[ACT_CALLS];
    } shards[METER_SHARDS];
    struct meter_waits waits[ACT_CALLS];
    _Atomic uint64_t refused_locks;
    struct meter_refusal refusals[METER_REFUSALS]; /* by thread id, modulo their number */

    /* The path of some recent slow call, for when the kernel hides the job's system calls. The
     * sampler sets WANTED. One thread of the job changes that to WRITING, writes the path, and sets
     * READY, after which the sampler may read it. These changes are sequentially consistent. */
    _Atomic enum { SAMPLE_UNWANTED, SAMPLE_WANTED, SAMPLE_WRITING, SAMPLE_READY } sample;
    char sample_path[METER_PATH];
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
