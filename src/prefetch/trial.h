/* Whether to help a job that reads a large file from start to end, on a file system whose client
 * reads ahead well by itself. To fetch and copy beside such a client can make the job slower.
 *
 * So the job is first left alone for a moment, and its speed is measured. Then it is helped for as
 * long as that is about as fast. If that lasts for a few seconds, the help stays. If not, the job
 * is left alone again, for four times as long as before. The caller serializes all calls. */
#pragma once

#include "sys/clock.h"

#include <stdbool.h>

/* Starts as all zeros. Its times count only while the job is reading such a file. */
struct trial {
    bool helps;
    unsigned failures;
    uint64_t unseen_bytes; /* that have been read since the last tick */
    usec_t last_tick;
    usec_t age;             /* of this turn */
    usec_t measured;        /* the part of that which counts */
    uint64_t bytes;         /* that were read in that part */
    uint64_t unhelped_rate; /* bytes a second */
};

/* The job has read on by this many bytes. */
void trial_note_progress(struct trial *trial, uint64_t bytes);

/* To be called every few milliseconds. It may change `helps`. */
void trial_tick(struct trial *trial, usec_t now);
