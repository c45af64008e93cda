/* Finding how many parallel readers a storage rewards. It does no I/O itself. */
#pragma once

struct scaling {
    unsigned readers; /* the fewest that get about all that there is; 0 if that is not known */
    double rate;      /* what they get together */
};

/* What so many readers get together when they read for so long, or NAN. */
typedef double (*scaling_try)(void *context, unsigned readers, double seconds);

/* Doubles the readers, up to `most`, until that stops helping. One reader gets `lone_rate`. The
 * tries together take about `seconds`. */
struct scaling scaling_find(double lone_rate, unsigned most, double seconds, scaling_try try,
                            void *context);
