#include "probe/scaling.h"

#include <math.h>

enum { RUNGS = 16 };

/* More readers help if they bring this many times as much. Half the readers that fill a storage get
 * half of its peak, so this share of it is enough. */
static const double helps = 1.15, enough = 0.78;

struct scaling scaling_find(double lone_rate, unsigned most, double seconds, scaling_try try,
                            void *context)
{
    double rates[RUNGS] = {lone_rate};
    double peak = lone_rate;
    unsigned rung = 1;
    for (unsigned idle = 0; rung < RUNGS && 1U << rung <= most && idle < 2; rung++) {
        rates[rung] = try(context, 1U << rung, seconds * 0.75 / log2(most));
        idle = rates[rung] > peak * helps ? 0 : idle + 1;
        peak = fmax(peak, rates[rung]);
    }
    if (isnan(rates[0]) || isnan(rates[1]))
        return (struct scaling){0};
    for (rung = 0; rates[rung] < peak * enough;)
        rung++;
    /* The best of several short tries is too good to be true. */
    return (struct scaling){1U << rung, rung ? try(context, 1U << rung, seconds / 3) : lone_rate};
}
