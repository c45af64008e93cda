#include "probe/readers.h"

#include "sys/numbers.h"
#include "sys/raw.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_DOUBLINGS = 16 };

/* Doubling the readers helps if the rate grows by the first factor. A number of readers is enough
 * if it gets the second share of the peak, where half as many as fill the storage would get 0.5. */
static const double helps = 1.15, enough = 0.78;

struct scaling scaling_find(double lone_rate, unsigned most, usec_t duration, scaling_try try,
                            void *context)
{
    double rates[MAX_DOUBLINGS] = {lone_rate};
    double peak = lone_rate;
    unsigned doublings = 1;
    for (unsigned no_gain = 0; doublings < MAX_DOUBLINGS && 1U << doublings <= most && no_gain < 2;
         doublings++) {
        rates[doublings] =
            try(context, 1U << doublings, (usec_t)((double)duration * 0.75 / log2(most)));
        no_gain = rates[doublings] > peak * helps ? 0 : no_gain + 1;
        peak = fmax(peak, rates[doublings]);
    }
    if (isnan(rates[0]) || isnan(rates[1]))
        return (struct scaling){0};
    for (doublings = 0; rates[doublings] < peak * enough;)
        doublings++;
    /* The best of several short tries is biased upward, so the rate is measured again. */
    return (struct scaling){1U << doublings,
                            doublings ? try(context, 1U << doublings, duration / 3) : lone_rate};
}

enum { CHUNK_BLOCKS = CHUNK / BLOCK, LEAST_STREAM = 2 * CHUNK, FOLIO = 2 * CHUNK };
enum { SMALL_STACK = 256 * 1024, SETTLING_CHUNKS = 96 };

#define ENOUGH_BLOCKS ((UINT64_C(2) << 30) / BLOCK)

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

int read_source_open(struct probe *probe, const struct file_set *files, const char *backing,
                     struct read_source *out)
{
    *out =
        (struct read_source){probe, .backing = *backing ? open(backing, O_RDONLY | O_CLOEXEC) : -1};
    for (size_t i = 0; i < files->large_count && out->blocks < ENOUGH_BLOCKS; i++) {
        uint64_t size = files->large[i].size;
        bool direct = true;
        if (out->count && size < LEAST_STREAM && read_source_can_stream(out))
            break;
        int fd = open_to_read(files->large[i].path, &direct);
        if (fd < 0)
            continue;
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
        uint64_t blocks = size < LEAST_STREAM ? size / BLOCK : size / CHUNK * CHUNK_BLOCKS;
        out->files[out->count++] = (struct source_file){fd, direct, blocks};
        out->blocks += blocks;
        probe->answers++;
    }
    /* A stride near the golden ratio jumps far. Since it shares no divisor with the number of
     * blocks, no block is read twice until all have been read. */
    out->stride = (uint64_t)((double)out->blocks * 0.618) | 1;
    while (common_divisor(out->stride, out->blocks) > 1 && out->blocks)
        out->stride += 2;
    out->cursor = out->blocks ? probe_seed() % out->blocks : 0;
    return out->blocks ? 0 : -ENOENT;
}

void read_source_close(struct read_source *source)
{
    for (size_t i = 0; i < source->count; i++)
        close(source->files[i].fd);
    if (source->backing >= 0)
        close(source->backing);
}

bool read_source_can_stream(const struct read_source *source)
{
    return source->files[0].blocks >= LEAST_STREAM / BLOCK;
}

struct own_file {
    const struct source_file *file; /* NULL if there is none */
    int fd;
};

/* Returns the file that holds `*block`, and makes `*block` relative to that file. */
static const struct source_file *file_with(const struct read_source *source, uint64_t *block)
{
    const struct source_file *file = source->files;
    for (*block %= source->blocks; *block >= file->blocks; file++)
        *block -= file->blocks;
    return file;
}

/* Returns the seconds that the read took, or a negative errno. `own` may be NULL, or a reader's own
 * descriptor for one of the files. */
static double read_at(struct read_source *source, const struct own_file *own, uint64_t block,
                      void *buffer, size_t size)
{
    const struct source_file *file = file_with(source, &block);
    off_t offset = (off_t)(block * BLOCK);
    if (!file->direct) /* only whole folios are dropped */
        (void)posix_fadvise(file->fd, offset / FOLIO * FOLIO, FOLIO, POSIX_FADV_DONTNEED);
    double began = precise_seconds();
    ssize_t got = TEMP_FAILURE_RETRY(
        pread(own && own->file == file ? own->fd : file->fd, buffer, size, offset));
    if (got == (ssize_t)size)
        return precise_seconds() - began;
    if (got < 0)
        source->error = -errno;
    return got < 0 ? -errno : -ENODATA;
}

static uint64_t next_block(struct read_source *source)
{
    return atomic_fetch_add(&source->cursor, source->stride);
}

static void drop_backing(const struct read_source *source)
{
    if (source->backing >= 0)
        (void)posix_fadvise(source->backing, 0, 0, POSIX_FADV_DONTNEED);
}

static double read_at_random(void *context)
{
    _Alignas(BLOCK) char buffer[BLOCK];
    drop_backing(context);
    return read_at(context, NULL, next_block(context), buffer, BLOCK);
}

void measure_random_reads(struct read_source *source, usec_t duration)
{
    source->probe->result.figures[FIG_RANDOM_RATE] =
        time_requests(source->probe, FIG_RANDOM_READ, duration, read_at_random, source);
}

/* One reader thread. Once it is created only that thread writes here, and the results are read
 * after it has been joined. */
struct reader {
    struct read_source *source;
    pthread_t thread;
    pthread_rwlock_t *gate; /* write-locked by the main thread until all readers are ready */
    const usec_t *began;    /* written before the gate opens */
    usec_t duration;
    bool is_lone_stream, streams;
    char *buffer;
    uint64_t block;
    uint64_t reads;   /* in all */
    usec_t ended;     /* when the last one returned */
    uint64_t counted; /* the reads since the warm-up */
    usec_t span;      /* the time that those took */
    _Atomic bool is_ready;
};

/* Some clients read ahead for each descriptor, so each stream has its own, as jobs do. */
static struct own_file open_own(const struct reader *reader)
{
    const struct source_file *file = file_with(reader->source, &(uint64_t){reader->block});
    int fd = reader->streams && file->direct
                 ? open(fd_link(file->fd).text, fcntl(file->fd, F_GETFL) & ~O_NOFOLLOW)
                 : -1;
    return (struct own_file){fd < 0 ? NULL : file, fd};
}

static void *reader_main(void *argument)
{
    struct reader *reader = argument;
    struct read_source *source = reader->source;
    struct own_file own = open_own(reader);
    reader->is_ready = true;
    pthread_rwlock_rdlock(reader->gate);
    pthread_rwlock_unlock(reader->gate);
    usec_t from = *reader->began;
    usec_t until = from;
    uint64_t counted = 0;
    usec_t settled = from + reader->duration * (reader->is_lone_stream ? 70 : 33) / 100;
    usec_t deadline = from + reader->duration;
    uint64_t reads = 0;
    do {
        /* Queues take a while to fill, and read-ahead takes some tens of megabytes to grow. So the
         * count starts again after a warm-up. */
        if (until > settled ||
            (reader->is_lone_stream && reads == SETTLING_CHUNKS && settled < deadline)) {
            deadline = min_u64(deadline, until + (deadline - settled));
            settled = FOREVER;
            from = until;
            counted = 0;
        }
        reader->block = reader->streams ? reader->block + CHUNK_BLOCKS : next_block(source);
        if (reader->streams && reads++ % 8 == 0 && source->blocks < ENOUGH_BLOCKS / 8)
            drop_backing(source);
        if (read_at(source, &own, reader->block, reader->buffer, reader->streams ? CHUNK : BLOCK) <
            0)
            break;
        until = time_now();
        reader->reads++;
        reader->ended = until;
        reader->counted = ++counted;
        reader->span = until - from;
    } while (probe_goes_on(source->probe, deadline));
    if (own.file)
        close(own.fd);
    return NULL;
}

/* Faulting in new memory costs more than a read from a fast disk, so the buffers are touched in
 * advance and kept. Only the main thread calls this. */
static char *warm_buffers(size_t size)
{
    static char *buffers;
    static size_t warm;
    if (!buffers)
        buffers = aligned_alloc(CHUNK, (size_t)MOST_STREAMS * CHUNK);
    for (; buffers && warm < size; warm += BLOCK)
        buffers[warm] = 0;
    return buffers;
}

/* If a reader made only a few reads after its warm-up, the readers were draining a queue, and their
 * own rates would add up to more than the storage gave. The whole run counts then. */
static double rate_of(const struct reader *workers, unsigned count, usec_t began)
{
    enum { LEAST_READS = 5 };
    struct reader sum = {.ended = began};
    bool is_steady = true;
    for (const struct reader *at = workers; at < workers + count; at++) {
        sum.reads += at->reads;
        sum.counted += at->counted;
        sum.span += at->span;
        sum.ended = max_u64(sum.ended, at->ended);
        is_steady &= at->counted >= LEAST_READS;
    }
    if (!sum.reads)
        return NAN;
    return is_steady ? (double)sum.counted * count / usec_to_seconds(sum.span)
                     : (double)sum.reads / usec_to_seconds(sum.ended - began);
}

double measure_readers(struct read_source *source, bool streams, unsigned readers, usec_t duration)
{
    struct reader workers[MOST_RANDOM_READERS];
    size_t size = streams ? CHUNK : BLOCK;
    char *buffers = warm_buffers(readers * size);
    uint64_t chunks = source->blocks / CHUNK_BLOCKS;
    uint64_t first = next_block(source) / CHUNK_BLOCKS;
    usec_t began = 0;
    pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    pthread_rwlock_wrlock(&gate);
    unsigned started = 0;
    for (struct reader *at = workers; buffers && started < readers; at++, started++) {
        *at = (struct reader){.source = source,
                              .gate = &gate,
                              .began = &began,
                              .duration = duration,
                              .is_lone_stream = streams && readers == 1,
                              .streams = streams,
                              .buffer = buffers + started * size,
                              .block = (first + chunks * started / readers) * CHUNK_BLOCKS};
        if (pthread_create(&at->thread, &attributes, reader_main, at) != 0)
            break;
    }
    for (unsigned i = 0; i < started; i++)
        while (!workers[i].is_ready)
            usleep(200);
    drop_backing(source);
    began = time_now();
    pthread_rwlock_unlock(&gate);
    for (unsigned i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_attr_destroy(&attributes);
    return started == readers ? rate_of(workers, started, began) : (double)NAN;
}

struct workload {
    struct read_source *source;
    bool streams;
};

static double try_readers(void *context, unsigned readers, usec_t duration)
{
    const struct workload *workload = context;
    return workload->source->probe->stop
               ? (double)NAN
               : measure_readers(workload->source, workload->streams, readers, duration);
}

void measure_scaling(struct read_source *source, bool streams, usec_t duration)
{
    double *figures = source->probe->result.figures;
    double scale = streams ? CHUNK : 1;
    struct scaling found = scaling_find(figures[streams ? FIG_STREAM : FIG_RANDOM_RATE] / scale,
                                        streams ? MOST_STREAMS : MOST_RANDOM_READERS, duration,
                                        try_readers, &(struct workload){source, streams});
    if (!found.readers)
        return;
    figures[streams ? FIG_STREAM_PEAK : FIG_RANDOM_PEAK] = found.rate * scale;
    figures[streams ? FIG_STREAM_READERS : FIG_RANDOM_READERS] = found.readers;
}

void measure_small_files(struct probe *probe, const struct string_list *files, usec_t duration)
{
    char *buffer = warm_buffers(CHUNK);
    usec_t began = time_now();
    double stopwatch = precise_seconds(); /* a single file may take only microseconds */
    double count = 0;
    uint64_t first = probe_seed();
    for (size_t i = 0; buffer && i < files->count; i++) {
        bool direct = true;
        int fd = open_to_read(files->items[(first + i) % files->count], &direct);
        if (fd >= 0 && !direct)
            (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
        if (size > 0 && size <= CHUNK)
            count += pread(fd, buffer, (size_t)(size + BLOCK - 1) / BLOCK * BLOCK, 0) > 0;
        if (fd >= 0)
            close(fd);
        if (!probe_goes_on(probe, began + duration))
            break;
    }
    if (count > 0)
        probe->result.figures[FIG_SMALL_FILES] = count / (precise_seconds() - stopwatch);
}
