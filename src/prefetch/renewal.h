/* Predicts which checks to renew ahead of a job that goes through a list of names in order.
 *
 * A renewal is wasted if the job turns elsewhere before it reaches that name, or has external
 * input, which ends all checks. So this measures the job's streaks. A streak is the number of names
 * that the job takes in order with no such input in between.
 *
 * The current streak is expected to be as long as the last one, and names are renewed up to that
 * point. Once it is longer, renewals run ahead of the job by half of the excess: 5 names at the
 * 30th of a streak that follows one of 20. They are never more than 96 names ahead. A job that
 * shuffles, or has input before every open, gets no renewals. For a job so slow that renewals run
 * out before it arrives, the lead is halved, and then grows back slowly. */
#pragma once

#include <stdint.h>

/* The state for one list, which starts as all zeros. A place is an index into the list, from 1. */
struct renewal {
    uint32_t position; /* the place that the job has reached */
    uint32_t taken;    /* renewal_take goes on after this place */
    uint32_t streak, last_streak;
    uint32_t held_back; /* the names that the job must pass before the lead is full again */
    uint32_t strays;    /* the names in a row that were far from `position` */
    uint32_t last;      /* the place of the last name, near or far */
};

/* Notes that the job has used the name at this place. A move to a distant place ends its streak. */
void renewal_reached(struct renewal *renewal, uint32_t place);

/* Notes that the job has come to a check that has run out, before renewal_reached is told. If that
 * place was taken already, those after it are taken again. */
void renewal_ran_out(struct renewal *renewal, uint32_t place);

/* Notes that the job has had external input, which ends its streak. */
void renewal_interrupt(struct renewal *renewal);

/* Returns the next place to renew in a list of `count` names, or 0 if none is due. It moves on with
 * each call. */
uint32_t renewal_take(struct renewal *renewal, uint32_t count);
