/* How what the threads are doing adds up to a record's seconds. */
#pragma once

#include "why/tree.h"

/* Starts as all zeros. */
struct ledger {
    double cpu_seconds;         /* that the threads have used since the last entry */
    double busy;                /* seconds in which some thread was runnable */
    double runnable, allowed;   /* threads and their CPUs, times those seconds */
    double all_ran, all_queued; /* as a thread's `lately`, for one that has no past */
};

/* Shares `seconds` among the threads that compute, or wait for a CPU or for storage. */
void ledger_enter(struct ledger *ledger, struct record *record, const struct tree *tree,
                  double seconds, double stolen_share);

/* Enters `seconds` as other waits. */
void ledger_idle(struct ledger *ledger, struct record *record, double seconds);

/* Works out the averages, and how much of the wait for a CPU the `throttled` seconds explain. */
void ledger_close(const struct ledger *ledger, double throttled, struct record *record);

/* Adds the library's timings, which also tell kinds of waiting apart better than a look can. */
void ledger_join_meter(const struct meter *meter, struct record *record);
