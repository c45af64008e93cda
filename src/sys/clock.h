/* Time. Every instant, timeout and interval is a usec_t. Seconds as a double appear only as
 * measured figures, in records, JSON and statistics. */
#pragma once

#include <stdint.h>
#include <time.h>

/* Microseconds. It is unsigned, so use time_until where a deadline may have passed. */
typedef uint64_t usec_t;

enum { MILLISECOND = 1000, SECOND = 1000 * MILLISECOND, MINUTE = 60 * SECOND };

/* A timeout that never runs out. It can be added to an instant without overflow. */
#define FOREVER (UINT64_MAX / 4)

static inline usec_t usec_from_timespec(struct timespec time)
{
    return (usec_t)time.tv_sec * SECOND + (usec_t)time.tv_nsec / 1000;
}

static inline struct timespec usec_to_timespec(usec_t time)
{
    return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND) * 1000};
}

/* Negative figures and NAN give 0, and huge ones FOREVER. */
static inline usec_t usec_from_seconds(double seconds)
{
    const usec_t most_seconds = FOREVER / SECOND;
    if (!(seconds > 0))
        return 0;
    return seconds < (double)most_seconds ? (usec_t)(seconds * SECOND) : FOREVER;
}

static inline double usec_to_seconds(usec_t time)
{
    return (double)time / SECOND;
}

static inline usec_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    (void)clock_gettime(clock, &now);
    return usec_from_timespec(now);
}

/* The monotonic clock. Times in the shared index are on another clock; see shm_now. */
static inline usec_t time_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* The time that is left until `deadline` on that clock, or 0 if it has passed. */
static inline usec_t time_until(usec_t deadline)
{
    usec_t now = time_now();
    return deadline > now ? deadline - now : 0;
}

/* The seconds that have passed since `start` on that clock, as a measured figure. */
static inline double seconds_since(usec_t start)
{
    return usec_to_seconds(time_now() - start);
}
