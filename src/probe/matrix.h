/* The workload that measures a CPU: products of matrices that fit in the L1 cache, with the widest
 * of AVX2, SSE2 and NEON that the CPU has. The build always optimizes it. */
#pragma once

#include "sys/clock.h"

struct matrix_work {
    double operations; /* floating-point */
    double cycles;     /* of the core's clock, while the thread had the core */
};

/* Multiplies until `deadline`, and returns how much was done. */
struct matrix_work matrix_work(usec_t deadline);
