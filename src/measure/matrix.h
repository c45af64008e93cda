/* A product of small matrices that stay in the first cache, with the widest of AVX2, SSE2 and NEON
 * that the CPU has. */
#pragma once

/* Multiplies until `deadline`, by clock_now. Returns the floating-point operations that it made. */
double matrix_work(double deadline);
