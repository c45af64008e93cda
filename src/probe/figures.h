/* The figures that a probe gives. One table names them for JSON, --require, tables and comparisons.
 * A figure that was not measured is NAN. */
#pragma once

#include "util/units.h"

#include <stdbool.h>

/* Each latency is followed by its tail. */
enum figure {
    FIG_LOOKUP,
    FIG_LOOKUP_TAIL,
    FIG_OPEN,
    FIG_OPEN_TAIL,
    FIG_LOCK,
    FIG_LOCK_TAIL,
    FIG_RANDOM_READ,
    FIG_RANDOM_READ_TAIL,
    FIG_RANDOM_RATE,
    FIG_RANDOM_PEAK,
    FIG_RANDOM_READERS,
    FIG_STREAM,
    FIG_STREAM_PEAK,
    FIG_STREAM_READERS,
    FIG_SMALL_FILES,
    FIG_WRITE,
    FIG_CREATES,
    FIG_FREE,
    FIG_SIZE,
    FIG_PATH_END,

    FIG_CPUS = FIG_PATH_END,
    FIG_CPUS_PRESENT,
    FIG_CPU_QUOTA,
    FIG_MEMORY,
    FIG_ONE_CORE,
    FIG_ALL_CORES,
    FIG_SLOWEST_CORE,
    FIG_SLOWEST_CPU,
    FIG_CLOCK,
    FIG_SLOWEST_CLOCK,
    FIG_MEMORY_RATE,
    FIG_STEAL,
    FIG_THROTTLED,
    FIG_OTHER_LOAD,
    FIG_THERMAL_EVENTS,
    FIG_NODE_END,

    FIG_JOB = FIG_NODE_END,
    FIG_COUNT,
};

enum unit {
    UNIT_COUNT,
    UNIT_MS,
    UNIT_SECONDS,
    UNIT_BYTES,
    UNIT_BYTE_RATE,
    UNIT_RATE,
    UNIT_GFLOPS,
    UNIT_GHZ,
    UNIT_SHARE
};

struct figure_facts {
    const char *key, *label;
    enum unit unit;
};

extern const struct figure_facts figure_facts[FIG_COUNT];

/* "2.1 ms", "87 MB/s", "470/s"; "-" for NAN. */
struct quantity format_figure(enum figure figure, double value);

bool figure_is_time(enum figure figure);

void figures_clear(double figures[static FIG_COUNT]);
