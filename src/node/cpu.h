/* This node's processors. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

/* Copies their model name, or "" if the kernel gives none. */
void cpu_model(char *out, size_t size);

/* Whether they have AVX2 and FMA, which is never so on Arm. */
bool cpu_has_avx2(void);

/* The clock speed that they are made for, or NAN if the kernel does not say. */
double cpu_rated_ghz(void);

/* Seconds since the boot, added up over a set of CPUs. */
struct cpu_times {
    double busy, stolen, all;
};

/* Reads those from /proc/stat. */
struct cpu_times cpu_times(const cpu_set_t *cpus);

/* The steps of a fixed loop that this thread makes in a microsecond on its CPU. It takes about a
 * tenth of a millisecond. */
double cpu_speed(void);
