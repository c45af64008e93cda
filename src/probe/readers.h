/* Measuring reads that bypass the page cache: random and sequential, alone and in parallel. */
#pragma once

#include "probe/measure.h"

enum { MOST_STREAMS = 32, MOST_RANDOM_READERS = 128 };

/* Some open files, addressed as one sequence of blocks. Reader threads change only the atomics,
 * which are sequentially consistent. */
struct read_source {
    struct probe *probe;
    struct source_file {
        int fd;
        bool direct; /* it has O_DIRECT */
        uint64_t blocks;
    } files[LARGE_FILES];
    size_t count;
    uint64_t blocks;
    int backing;     /* the file behind a loop device, which has a page cache of its own; or -1 */
    uint64_t stride; /* from one random block to the next */
    _Atomic uint64_t cursor; /* the next random block, modulo `blocks` */
    _Atomic int error;       /* the negative errno of a read that failed, or 0 */
};

/* Opens the large files of the set, and `backing` unless that is empty. Returns 0, or -ENOENT if no
 * file could be opened. It must be closed in either case. */
int read_source_open(struct probe *probe, const struct file_set *files, const char *backing,
                     struct read_source *out);
void read_source_close(struct read_source *source);

/* Whether a file is large enough to measure sequential reads. */
bool read_source_can_stream(const struct read_source *source);

/* Sets the latency and the rate of one random reader. */
void measure_random_reads(struct read_source *source, usec_t duration);

/* The reads per second that so many readers get together, or NAN. They read chunks in a row if
 * `streams`, and otherwise blocks at random. */
double measure_readers(struct read_source *source, bool streams, unsigned readers, usec_t duration);

/* Sets the peak rate, and the number of readers that reach it. */
void measure_scaling(struct read_source *source, bool streams, usec_t duration);

/* Sets how many small files one thread opens, reads and closes in a second. */
void measure_small_files(struct probe *probe, const struct string_list *files, usec_t duration);

struct scaling {
    unsigned readers; /* the fewest that get about the peak rate; 0 if that is not known */
    double rate;      /* what they get together */
};

/* Gives the rate that so many readers get together when they read for so long, or NAN. */
typedef double (*scaling_try)(void *context, unsigned readers, usec_t duration);

/* The search behind measure_scaling, with no I/O of its own. It doubles the readers, up to `most`,
 * until that stops helping. One reader gets `lone_rate`. All tries take about `duration`. */
struct scaling scaling_find(double lone_rate, unsigned most, usec_t duration, scaling_try try,
                            void *context);
