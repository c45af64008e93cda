/* What the steps of a path's probe share. They run in a child that may hang, and that its parent
 * watches through shared memory. */
#pragma once

#include "probe/results.h"
#include "util/clock.h"

#include <stdatomic.h>

enum { BLOCK = 4096, CHUNK = 1024 * 1024 };

struct trial {
    _Atomic uint64_t beats; /* requests that have returned */
    _Atomic bool stop, done;
    _Atomic(const char *) step; /* a constant, such as "opening files" */
    char litter[PATH_MAX];      /* the temporary directory, while there is one */
    struct path_result result;
};

/* Counts a request. False once it is time to stop. */
static inline bool trial_goes_on(struct trial *trial, double deadline)
{
    trial->beats++;
    return !trial->stop && clock_now() < deadline;
}

/* Calls `request` for about `seconds`, and sets `figure` and its tail. `request` returns the
 * seconds that it took, or a negative number if it failed. Returns the calls a second, or NAN. */
double trial_time(struct trial *trial, enum figure figure, double seconds,
                  double (*request)(void *context), void *context);

/* The next of a sequence that is good enough for offsets and for data that does not compress. */
uint64_t trial_random(uint64_t *state);

/* A state that differs between nodes and between runs. */
uint64_t trial_seed(void);
