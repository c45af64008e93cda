/* Turns samples into a record's seconds: in all, by directory, and on the timeline. */
#pragma once

#include "why/sample_threads.h"

/* Sums that are needed along the way and are not in the record. All but
 * `drops_overlapped` start as zeros. */
struct time_totals {
    double cpu_seconds;         /* that the threads have used since the last interval */
    double busy;                /* seconds in which some thread was runnable */
    double runnable, allowed;   /* those threads and their CPUs, times those seconds */
    bool drops_overlapped;      /* threads that are overlapped get no share */
    double all_ran, all_queued; /* the sums of the threads' `recent_ran` and `recent_queued` */
};

/* Shares `seconds` among the threads that compute, or wait for a CPU or for storage. */
void account_interval(struct time_totals *totals, struct record *record,
                      const struct thread_set *set, double seconds, double stolen_share);

/* Counts `seconds` as other waits. */
void account_idle(struct time_totals *totals, struct record *record, double seconds);

/* Mixes `share` of the seconds of `other`, which is of the same samples, into the record. */
void account_blend(struct record *record, const struct record *other, double share);

/* Works out the averages, and how much of the wait for a CPU the `throttled` seconds explain. */
void account_finish(const struct time_totals *totals, double throttled, struct record *record);

/* Adds the meter's timings, which also tell kinds of waiting apart better than samples can. */
void account_add_meter(const struct meter *meter, struct record *record);
