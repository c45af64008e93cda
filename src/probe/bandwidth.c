#include "probe/bandwidth.h"

#include "probe/measure.h"
#include "sys/numbers.h"
#include "sys/raw.h"
#include "util/cleanup.h"
#include "util/pool.h"
#include "util/timeout.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each reader's bytes in the first round and in the last, and the factor between rounds. */
enum { FIRST_ROUND = 8 * KIB, LAST_ROUND = 8 * MIB, GROWTH = 4 };

/* A round that takes this many times as long as its round trips would has met a limit, unless it is
 * over in fewer seconds than the second, which starting its threads may take. */
static const double limited = 5, least_limited = 0.015;

/* The seconds that it may take to start all readers. */
static const double thread_starts = 0.002;

/* Time for the opens and the first round, on top of the duration that was asked for. */
static const usec_t least_duration = 20 * MILLISECOND, grace = SECOND / 2;

/* Each is used by one thread at a time. */
struct reader {
    int fd;
    bool is_direct;
    uint64_t size, random, moved;
};

struct measurement {
    const struct string_list *paths;
    usec_t duration;
    uint64_t round; /* the bytes that each reader is to read */
    void *buffer;   /* that all read into, since nobody looks at the bytes */
    struct reader readers[BANDWIDTH_READERS];
    struct bandwidth result;
};

static void open_reader(void *context, size_t index)
{
    struct measurement *measurement = context;
    struct reader *reader = &measurement->readers[index];
    struct stat st;
    reader->is_direct = true;
    reader->fd = open_to_read(measurement->paths->items[index % measurement->paths->count],
                              &reader->is_direct);
    reader->random = probe_seed() + index;
    if (reader->fd >= 0 && fstat(reader->fd, &st) == 0 && S_ISREG(st.st_mode))
        reader->size = (uint64_t)st.st_size;
}

/* The size of one of a reader's requests. */
static uint64_t piece_of(const struct reader *reader, uint64_t round)
{
    return min_u64(min_u64(round, CHUNK), (reader->size + BLOCK - 1) / BLOCK * BLOCK);
}

static void read_round(void *context, size_t index)
{
    struct measurement *measurement = context;
    struct reader *reader = &measurement->readers[index];
    uint64_t piece = piece_of(reader, measurement->round);
    reader->moved = 0;
    for (uint64_t asked = 0; piece && asked + piece <= measurement->round; asked += piece) {
        off_t offset =
            (off_t)(probe_random(&reader->random) % max_u64(1, reader->size / piece) * piece);
        if (!reader->is_direct)
            (void)posix_fadvise(reader->fd, offset, (off_t)piece, POSIX_FADV_DONTNEED);
        long got = SYS(SYS_pread64, reader->fd, measurement->buffer, piece, offset);
        reader->moved += got > 0 ? (uint64_t)got : 0;
    }
}

static double time_round_trip(struct measurement *measurement)
{
    double least = HUGE_VAL;
    measurement->round = BLOCK;
    for (size_t i = 0, count = 0; i < BANDWIDTH_READERS && count < 2; i++) {
        double began = precise_seconds();
        read_round(measurement, i);
        if (measurement->readers[i].moved) {
            least = fmin(least, precise_seconds() - began);
            count++;
        }
    }
    return least < HUGE_VAL ? least : 0;
}

/* Makes one round. Returns the seconds that went to its bytes, which are taken to be at least a
 * quarter of it. */
static double measure_round(struct measurement *measurement)
{
    struct bandwidth *result = &measurement->result;
    double began = precise_seconds();
    pool_run(BANDWIDTH_READERS, BANDWIDTH_READERS, read_round, measurement);
    double seconds = precise_seconds() - began;
    double bytes = 0;
    double waits = result->round_trip;
    for (size_t i = 0; i < BANDWIDTH_READERS; i++) {
        const struct reader *reader = &measurement->readers[i];
        bytes += (double)reader->moved;
        if (reader->moved)
            waits = fmax(waits, result->round_trip * (double)measurement->round /
                                    (double)piece_of(reader, measurement->round));
    }
    double moving = fmax(seconds - waits, seconds / 4);
    bool is_limit = seconds > fmax(least_limited, limited * waits);
    /* Such a round depends far less on how well the round trip is known than those before it. */
    result->rate =
        is_limit && !result->is_limit ? bytes / moving : fmax(result->rate, bytes / moving);
    result->is_limit = is_limit;
    return moving;
}

/* It runs in a child, which ends afterwards, so nothing is closed or freed. */
static void measure(void *data)
{
    struct measurement *measurement = data;
    const struct bandwidth *result = &measurement->result;
    usec_t deadline = time_now() + measurement->duration;
    if (!(measurement->buffer = aligned_alloc(BLOCK, CHUNK)))
        return;
    pool_run(BANDWIDTH_READERS, BANDWIDTH_READERS, open_reader, measurement);
    measurement->result.round_trip = time_round_trip(measurement);
    if (result->round_trip <= 0)
        return;
    measurement->round = FIRST_ROUND;
    double moving = measure_round(measurement);
    if (moving > 2 * result->round_trip + thread_starts)
        measurement->result.requests =
            BANDWIDTH_READERS / (moving + result->round_trip - thread_starts);
    /* A first round that has met no limit says too little, whatever the time. */
    if (!result->is_limit) {
        measurement->round *= moving < result->round_trip ? GROWTH * GROWTH : GROWTH;
        moving = measure_round(measurement);
    }
    while (measurement->round < LAST_ROUND &&
           time_now() + usec_from_seconds(moving * GROWTH / 2) < deadline) {
        measurement->round *= GROWTH;
        moving = measure_round(measurement);
    }
}

struct bandwidth bandwidth_measure(const struct string_list *paths, usec_t duration)
{
    struct measurement measurement = {paths, max_u64(duration, least_duration), .round = 0};
    if (paths->count)
        (void)call_within(measure, &measurement, sizeof measurement, 3 * duration + grace);
    return measurement.result;
}
