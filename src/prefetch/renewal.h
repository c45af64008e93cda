/* Which checks to renew ahead of a job that goes through a list of names in order.
 *
 * A renewal is wasted if the job turns elsewhere, or hears from outside, before it gets there. So
 * the job's stretches are measured: how many names it takes in order, with no news in between.
 * Renewals reach as far as the last stretch did, and beyond that by half of what this one has
 * gained on it. A job that hears before every open, or shuffles, earns none. */
#pragma once

#include <stdint.h>

/* Starts as all zeros. Places count from 1. */
struct renewal {
    uint32_t position; /* of the job */
    uint32_t taken;    /* the last place that was handed out */
    uint32_t stretch, last_stretch;
};

/* The job has come to this place. */
void renewal_reached(struct renewal *renewal, uint32_t place);

/* It has heard from outside, which ends all checks. */
void renewal_heard(struct renewal *renewal);

/* The next place to renew, in a list of `count`; or 0. */
uint32_t renewal_take(struct renewal *renewal, uint32_t count);
