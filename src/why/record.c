#include "why/record.h"

#include <string.h>

static const struct {
    const char *key, *label;
    enum part part;
} activities[ACT_COUNT] = {
    [ACT_OPEN] = {"open", "opens", PART_OPENS},
    [ACT_LOOKUP] = {"lookup", "lookups and listings", PART_OPENS},
    [ACT_CLOSE] = {"close", "closes", PART_OPENS},
    [ACT_CHANGE] = {"change", "creates, renames and removes", PART_WRITES},
    [ACT_READ_SMALL] = {"read_small", "reads near a file's start", PART_READS},
    [ACT_READ_RANDOM] = {"read_random", "reads after a jump", PART_READS},
    [ACT_READ_STREAM] = {"read_stream", "reads in a row", PART_READS},
    [ACT_WRITE] = {"write", "writes", PART_WRITES},
    [ACT_SYNC] = {"sync", "syncs", PART_SYNCS},
    [ACT_LOCK] = {"lock", "locks", PART_LOCKS},
    [ACT_FAULT] = {"fault", "page faults", PART_FAULTS},
    [ACT_COMPUTE] = {"compute", "computing", PART_COMPUTING},
    [ACT_CPU_WAIT] = {"cpu_wait", "waiting for a CPU", PART_CPU_WAIT},
    [ACT_OTHER] = {"other", "other waits", PART_OTHER},
    [ACT_HIDDEN] = {"hidden", "hidden waits", PART_OTHER},
};

static const struct {
    const char *key, *label;
} parts[PART_COUNT] = {
    [PART_COMPUTING] = {"computing", "computing"},
    [PART_CPU_WAIT] = {"cpu_wait", "waiting for a CPU"},
    [PART_OPENS] = {"opens", "opens and lookups"},
    [PART_READS] = {"reads", "reads"},
    [PART_WRITES] = {"writes", "writes"},
    [PART_SYNCS] = {"syncs", "syncs"},
    [PART_LOCKS] = {"locks", "locks"},
    [PART_FAULTS] = {"page_faults", "page faults"},
    [PART_OTHER] = {"other_waits", "other waits"},
};

void record_copy(struct record *to, const struct record *from)
{
    memcpy(to, from, offsetof(struct record, dirs));
    memcpy(to->dirs, from->dirs, from->dir_count * sizeof *to->dirs);
    memcpy(to->libraries, from->libraries, from->library_count * sizeof *to->libraries);
    memcpy(to->settings, from->settings, from->setting_count * sizeof *to->settings);
    memcpy(to->moments, from->moments, from->moment_count * sizeof *to->moments);
}

const char *activity_key(enum activity activity)
{
    return activities[activity].key;
}

const char *activity_label(enum activity activity)
{
    return activities[activity].label;
}

const char *part_key(enum part part)
{
    return parts[part].key;
}

const char *part_label(enum part part)
{
    return parts[part].label;
}

enum part part_of(enum activity activity)
{
    return activities[activity].part;
}

double part_seconds(const double seconds[static ACT_COUNT], enum part part)
{
    double sum = 0;
    for (enum activity activity = 0; activity < ACT_COUNT; activity++)
        sum += part_of(activity) == part ? seconds[activity] : 0;
    return sum;
}

double storage_seconds(const double seconds[static ACT_COUNT])
{
    double sum = 0;
    for (enum activity activity = 0; activity <= ACT_FAULT; activity++)
        sum += seconds[activity];
    return sum;
}

double calls_quantile(const struct calls *calls, double share)
{
    double total = 0;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        total += (double)calls->buckets[bucket];
    double left = total * share;
    for (unsigned bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
        double held = (double)calls->buckets[bucket];
        double start = (double)latency_bucket_start(bucket);
        if (held > 0 && left <= held)
            return (start + ((double)latency_bucket_start(bucket + 1) - start) * left / held) / 1e6;
        left -= held;
    }
    return 0;
}
