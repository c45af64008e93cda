/* Whether a job's requests had to queue, from the spread of their latencies. */
#pragma once

#include "why/record.h"

struct queueing {
    double share;          /* of the waiting that was spent in a queue; 0 if there is no sign */
    enum activity kind;    /* the calls that show it */
    double unloaded, mean; /* their latency at best (0 if never seen), and on average */
};

struct queueing queueing_in(const struct record *record);
