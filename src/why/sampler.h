/* Looks at every thread of a job now and then, and adds what it sees to a record. */
#pragma once

#include "why/tree.h"

struct sampler;

struct sampler_plan {
    struct tree tree;            /* with no threads yet */
    struct meter *meter;         /* may be NULL */
    const struct record *record; /* what is known at the start */
    double began;                /* by clock_now */
};

/* NULL if memory runs out. */
struct sampler *sampler_create(const struct sampler_plan *plan);
void sampler_free(struct sampler *sampler);

/* Takes one look, which stands for the time since the last. Of that, nobody could have looked for
 * `suspended` seconds. Returns the seconds to wait for the next, or a negative number once no
 * thread is left. */
double sampler_look(struct sampler *sampler, double suspended);

/* Lets the last look stand for the time until `ended`. */
void sampler_close(struct sampler *sampler, double ended);

/* The record so far. */
void sampler_report(const struct sampler *sampler, struct record *out);
