/* The debug log: a line for each decision of the library and the helper.
 *
 * A job's processes never touch the log's file. They put records into a ring in shared memory, and
 * a process of hither's own writes those out (view/debug_log.h). So a job has no further
 * descriptor, limit or signal to trip over, and lines are whole. Adding a record takes no lock,
 * leaves `errno` alone, and is safe in a signal handler and after vfork. */
#pragma once

#include "shm/reasons.h"
#include "sys/clock.h"
#include "sys/path.h"

#include <stdatomic.h>
#include <stdint.h>

#define DEBUG_LOG_MAGIC UINT64_C(0x6869746c6f670001)

enum { DEBUG_LOG_RECORDS = 4096, DEBUG_LOG_CALL = 12 };

/* What was decided. */
enum action {
    ACTION_CACHE,  /* the call was served from the cache */
    ACTION_ORIGIN, /* it went to the storage */
    ACTION_WAIT,   /* it waited for the helper */
    ACTION_REVERT, /* a descriptor or a map on a copy was replaced by one on the original */
    ACTION_FETCH,  /* the helper brought bytes into the cache */
    ACTION_REFUSE, /* the helper did not */
    ACTION_EVICT,  /* a copy was removed */
    ACTION_REUSE,  /* an open got a descriptor from the fd store */
    ACTION_START,  /* a scout or a proxy was started */
    ACTION_COUNT,
};

struct log_record {
    uint64_t number; /* in the order in which records were begun */
    usec_t time;     /* on the calendar's clock */
    usec_t waited;
    int pid;
    enum action action;
    enum reason reason;
    char call[DEBUG_LOG_CALL];
    char path[SHORT_PATH_MAX];
};

enum log_state { LOG_FREE, LOG_FILLING, LOG_READY };

/* All atomic accesses are sequentially consistent. A record belongs to the thread that has moved
 * its state from LOG_FREE to LOG_FILLING, and from LOG_READY on to the writer of the file, who
 * frees it. A thread that is killed in between costs the ring that one record. */
struct debug_log {
    uint64_t magic, token;
    _Atomic uint64_t next_number;
    _Atomic uint64_t lost;   /* records that found no room */
    _Atomic uint32_t wakeup; /* a futex that the writer of the file sleeps on */
    atomic_bool is_stalled;  /* that writer has made no room for a while, so nobody waits for it */
    atomic_bool is_closing;
    _Atomic enum log_state states[DEBUG_LOG_RECORDS];
    struct log_record records[DEBUG_LOG_RECORDS];
};

/* This process's map of its run's ring, or NULL if there is no log. It is set before the process
 * makes its first decision. */
extern struct debug_log *debug_log;

static inline bool debug_log_is_on(void)
{
    return __builtin_expect(debug_log != NULL, 0);
}

/* Has the writer of the file look at the ring at once. */
void debug_log_wake_writer(struct debug_log *log);

/* Adds a record, if there is a log. `call` is a short word such as "open". If the ring is full,
 * this waits for up to a second. */
void debug_log_add(const char *call, enum action action, enum reason reason, const char *path,
                   usec_t waited);
