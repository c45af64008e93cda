/* What a probe found about a path or a node, and its form in JSON, which `probe --json`, the agent
 * and saved node results all use.
 *
 * path_probe.h and node_probe.h produce these results. advice.h says what they mean, and
 * requirement.h checks them against --require. */
#pragma once

#include "node/chain.h"
#include "util/units.h"

#include <jansson.h>
#include <stdbool.h>
#include <time.h>

/* The figures that a probe gives. One that was not measured is NAN. Code relies on the order: each
 * latency is followed by its 99th percentile, and each rate of one reader by the peak rate and the
 * number of readers that reach it. */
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
    FIG_RATED_CLOCK,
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

/* A figure's names in JSON and --require (`key`) and in tables (`label`). */
struct figure_facts {
    const char *key, *label;
    enum unit unit;
};

extern const struct figure_facts figure_facts[FIG_COUNT];

/* Gives text such as "2.1 ms", "87 MB/s" or "470/s", and "-" for NAN. */
struct quantity format_figure(enum figure figure, double value);

/* Whether the figure is a time, so that less is better. */
bool figure_is_time(enum figure figure);

/* Marks all figures as not measured. */
void figures_clear(double figures[static FIG_COUNT]);

/* The monotonic clock in seconds, for measuring what may take less than a microsecond. */
static inline double precise_seconds(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

enum { RESULT_NAME = 128, RESULT_TEXT = 400, RESULT_NOTES = 4 };

enum path_status { PATH_OK, PATH_HUNG, PATH_FAILED };

struct path_result {
    char path[PATH_MAX];
    enum path_status status;
    char problem[RESULT_TEXT]; /* unless it is PATH_OK */
    struct chain chain;
    bool writable;
    bool is_empty; /* no file was found under it */
    dev_t device;
    size_t same_as; /* 1 plus the index of an earlier path whose figures these are, or 0 */
    double seconds; /* that the probe took */
    double figures[FIG_COUNT];
    size_t note_count;
    char notes[RESULT_NOTES][RESULT_TEXT]; /* caveats, as sentences */
};

struct node_result {
    char host[RESULT_NAME], model[RESULT_NAME], kernel[RESULT_NAME];
    double figures[FIG_COUNT];
};

/* Makes a result for `path` in which nothing is measured yet. */
void path_result_start(struct path_result *result, const char *path);

/* Adds a note, unless the result has as many as it can hold. */
void path_result_note(struct path_result *result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These return a new JSON object. */
json_t *path_result_json(const struct path_result *result);
json_t *node_result_json(const struct node_result *result);

/* These read such objects back. They accept any JSON, and take a figure that is missing or absurd
 * as not measured. */
void path_result_parse(const json_t *json, struct path_result *out);
void node_result_parse(const json_t *json, struct node_result *out);
double figure_parse(const json_t *object, enum figure figure);
