/* This node's processors. */
#pragma once

#include <sched.h>
#include <stddef.h>

/* Copies their model name, or "" if the kernel gives none. */
void cpu_model(char *out, size_t size);

/* Seconds since the boot, added up over a set of CPUs. */
struct cpu_times {
    double busy, stolen, all;
};

/* Reads those from /proc/stat. */
struct cpu_times cpu_times(const cpu_set_t *cpus);

/* The steps of a fixed loop that this thread makes in a microsecond on its CPU. It takes about a
 * tenth of a millisecond. */
double cpu_speed(void);
