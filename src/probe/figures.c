#include "probe/figures.h"

#include <math.h>
#include <stdio.h>

const struct figure_facts figure_facts[FIG_COUNT] = {
    [FIG_LOOKUP] = {"lookup_ms", "lookup", UNIT_MS},
    [FIG_LOOKUP_TAIL] = {"lookup_p99_ms", "slowest lookups", UNIT_MS},
    [FIG_OPEN] = {"open_ms", "open", UNIT_MS},
    [FIG_OPEN_TAIL] = {"open_p99_ms", "slowest opens", UNIT_MS},
    [FIG_LOCK] = {"lock_ms", "lock", UNIT_MS},
    [FIG_LOCK_TAIL] = {"lock_p99_ms", "slowest locks", UNIT_MS},
    [FIG_RANDOM_READ] = {"random_read_ms", "4 KiB read", UNIT_MS},
    [FIG_RANDOM_READ_TAIL] = {"random_read_p99_ms", "slowest 4 KiB reads", UNIT_MS},
    [FIG_RANDOM_RATE] = {"random_reads_per_second", "4 KiB reads", UNIT_RATE},
    [FIG_RANDOM_PEAK] = {"parallel_random_reads_per_second", "parallel 4 KiB reads", UNIT_RATE},
    [FIG_RANDOM_READERS] = {"random_read_concurrency", "useful random readers", UNIT_COUNT},
    [FIG_STREAM] = {"stream_bytes_per_second", "stream", UNIT_BYTE_RATE},
    [FIG_STREAM_PEAK] = {"parallel_bytes_per_second", "many streams", UNIT_BYTE_RATE},
    [FIG_STREAM_READERS] = {"concurrency", "useful streams", UNIT_COUNT},
    [FIG_SMALL_FILES] = {"small_files_per_second", "small files", UNIT_RATE},
    [FIG_WRITE] = {"write_bytes_per_second", "writing", UNIT_BYTE_RATE},
    [FIG_CREATES] = {"creates_per_second", "new files", UNIT_RATE},
    [FIG_FREE] = {"free_bytes", "free", UNIT_BYTES},
    [FIG_SIZE] = {"total_bytes", "size", UNIT_BYTES},
    [FIG_CPUS] = {"cpus", "CPUs", UNIT_COUNT},
    [FIG_CPUS_PRESENT] = {"cpus_present", "CPUs present", UNIT_COUNT},
    [FIG_CPU_QUOTA] = {"cpu_quota", "CPU quota", UNIT_COUNT},
    [FIG_MEMORY] = {"memory_bytes", "memory limit", UNIT_BYTES},
    [FIG_ONE_CORE] = {"one_core_gflops", "one core", UNIT_GFLOPS},
    [FIG_ALL_CORES] = {"all_cores_gflops", "all cores", UNIT_GFLOPS},
    [FIG_SLOWEST_CORE] = {"slowest_core_gflops", "slowest core", UNIT_GFLOPS},
    [FIG_SLOWEST_CPU] = {"slowest_core", "slowest core's number", UNIT_COUNT},
    [FIG_CLOCK] = {"effective_ghz", "effective clock", UNIT_GHZ},
    [FIG_SLOWEST_CLOCK] = {"slowest_effective_ghz", "slowest clock", UNIT_GHZ},
    [FIG_MEMORY_RATE] = {"memory_bytes_per_second", "memory", UNIT_BYTE_RATE},
    [FIG_STEAL] = {"steal_fraction", "steal", UNIT_SHARE},
    [FIG_THROTTLED] = {"throttled_fraction", "throttled", UNIT_SHARE},
    [FIG_OTHER_LOAD] = {"other_load_fraction", "others' load", UNIT_SHARE},
    [FIG_THERMAL_EVENTS] = {"thermal_events", "slowdowns for heat", UNIT_COUNT},
    [FIG_JOB] = {"command_seconds", "command", UNIT_SECONDS},
};

/* Nobody needs more than three digits of a rate. */
static uint64_t rounded(double value)
{
    double step = pow(10, fmax(0, floor(log10(fmax(1, value))) - 2));
    return (uint64_t)(round(value / step) * step);
}

struct quantity format_figure(enum figure figure, double value)
{
    struct quantity out = {"-"};
    enum unit unit = figure_facts[figure].unit;
    if (isnan(value))
        return out;
    value = fmax(0, fmin(value, 1e18));
    if (unit == UNIT_MS || unit == UNIT_SECONDS)
        return unit == UNIT_MS ? format_latency(value / 1000) : format_seconds(value);
    if (unit == UNIT_BYTES || unit == UNIT_BYTE_RATE)
        snprintf(out.text, sizeof out.text, "%.24s%s", format_size((uint64_t)value).text,
                 unit == UNIT_BYTES ? "" : "/s");
    else if (unit == UNIT_RATE && value >= 10)
        snprintf(out.text, sizeof out.text, "%.28s/s", format_count(rounded(value)).text);
    else if (unit == UNIT_SHARE)
        snprintf(out.text, sizeof out.text, "%.0f%%", fmin(value, 1) * 100);
    else if (unit == UNIT_GHZ)
        snprintf(out.text, sizeof out.text, "%.*f GHz", value < 1 ? 2 : 1, value);
    else if (unit == UNIT_COUNT)
        snprintf(out.text, sizeof out.text, "%.6g", value);
    else
        snprintf(out.text, sizeof out.text, "%.*f%s", value < 10, value,
                 unit == UNIT_RATE ? "/s" : " GFLOPS");
    return out;
}

bool figure_is_time(enum figure figure)
{
    return figure_facts[figure].unit == UNIT_MS || figure_facts[figure].unit == UNIT_SECONDS;
}

void figures_clear(double figures[static FIG_COUNT])
{
    for (enum figure figure = 0; figure < FIG_COUNT; figure++)
        figures[figure] = NAN;
}
