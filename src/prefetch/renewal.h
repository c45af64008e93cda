/* The predictor of which checks to renew, ahead of a job that goes through a list of names in
 * order.
 *
 * A renewal is wasted if the job turns elsewhere before it gets there, or has input from outside,
 * which ends all checks. So the job's streaks are measured: how many names it takes in order with
 * no such input in between. Renewals reach as far as the last streak did, and beyond that by half
 * of what this one has gained on it. A job that has input before every open, or shuffles, earns
 * none. */
#pragma once

#include <stdint.h>

/* Starts as all zeros. Places count from 1. */
struct renewal {
    uint32_t position; /* of the job */
    uint32_t taken;    /* the last place that was handed out */
    uint32_t streak, last_streak;
};

/* The job has come to this place. */
void renewal_reached(struct renewal *renewal, uint32_t place);

/* It has had input from outside, which ends its streak. */
void renewal_interrupt(struct renewal *renewal);

/* The next place to renew, in a list of `count`; or 0. */
uint32_t renewal_take(struct renewal *renewal, uint32_t count);
