/* A product of small matrices that stay in the first cache, with the widest of AVX2, SSE2 and NEON
 * that the CPU has. */
#pragma once

struct matrix_work {
    double operations; /* floating-point */
    double cycles;     /* of the core's clock, while the thread had the core */
};

/* Multiplies until `deadline`, by clock_now. */
struct matrix_work matrix_work(double deadline);
