#include "probe/readers.h"

#include "probe/scaling.h"
#include "sys/raw.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHUNK_BLOCKS = CHUNK / BLOCK, LEAST_STREAM = 2 * CHUNK, FOLIO = 2 * CHUNK };
enum { SMALL_STACK = 256 * 1024, SETTLING_CHUNKS = 96 };

#define ENOUGH_BLOCKS ((UINT64_C(2) << 30) / BLOCK)

int open_to_read(const char *path, bool *direct)
{
    static const int base = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW;
    for (int extra = O_NOATIME | (*direct ? O_DIRECT : 0);;) {
        int fd = open(path, base | extra);
        int refused = errno == EPERM ? O_NOATIME : errno == EINVAL ? O_DIRECT : 0;
        *direct = extra & O_DIRECT;
        if (fd >= 0 || !(extra & refused))
            return fd;
        extra &= ~refused;
    }
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

bool corpus_open(struct trial *trial, const struct file_search *file_search, const char *backing,
                 struct corpus *out)
{
    *out = (struct corpus){trial, .backing = *backing ? open(backing, O_RDONLY | O_CLOEXEC) : -1};
    for (size_t i = 0; i < file_search->large_count && out->blocks < ENOUGH_BLOCKS; i++) {
        uint64_t size = file_search->large[i].size;
        bool direct = true;
        if (out->count && size < LEAST_STREAM && corpus_can_stream(out))
            break;
        int fd = open_to_read(file_search->large[i].path, &direct);
        if (fd < 0)
            continue;
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
        uint64_t blocks = size < LEAST_STREAM ? size / BLOCK : size / CHUNK * CHUNK_BLOCKS;
        out->files[out->count++] = (struct corpus_file){fd, direct, blocks};
        out->blocks += blocks;
        trial->beats++;
    }
    /* Steps of this size jump far, and come to no block twice until they have come to all. */
    out->stride = (uint64_t)((double)out->blocks * 0.618) | 1;
    while (common_divisor(out->stride, out->blocks) > 1 && out->blocks)
        out->stride += 2;
    out->turn = out->blocks ? trial_seed() % out->blocks : 0;
    return out->blocks;
}

void corpus_close(struct corpus *corpus)
{
    for (size_t i = 0; i < corpus->count; i++)
        close(corpus->files[i].fd);
    if (corpus->backing >= 0)
        close(corpus->backing);
}

bool corpus_can_stream(const struct corpus *corpus)
{
    return corpus->files[0].blocks >= LEAST_STREAM / BLOCK;
}

struct own_file {
    const struct corpus_file *file; /* NULL if there is none */
    int fd;
};

/* The file that has `*block`, which becomes the block's number in it. */
static const struct corpus_file *file_with(const struct corpus *corpus, uint64_t *block)
{
    const struct corpus_file *file = corpus->files;
    for (*block %= corpus->blocks; *block >= file->blocks; file++)
        *block -= file->blocks;
    return file;
}

/* Returns the seconds that the read took, or a negative number. `own` may be a reader's own
 * descriptor for one of the files. */
static double read_at(struct corpus *corpus, const struct own_file *own, uint64_t block,
                      void *buffer, size_t size)
{
    const struct corpus_file *file = file_with(corpus, &block);
    off_t offset = (off_t)(block * BLOCK);
    if (!file->direct) /* only whole folios are dropped */
        (void)posix_fadvise(file->fd, offset / FOLIO * FOLIO, FOLIO, POSIX_FADV_DONTNEED);
    double began = clock_now();
    ssize_t got = TEMP_FAILURE_RETRY(
        pread(own && own->file == file ? own->fd : file->fd, buffer, size, offset));
    if (got < 0)
        corpus->error = errno;
    return got == (ssize_t)size ? clock_now() - began : -1;
}

static uint64_t next_block(struct corpus *corpus)
{
    return atomic_fetch_add(&corpus->turn, corpus->stride);
}

static void drop_backing(const struct corpus *corpus)
{
    if (corpus->backing >= 0)
        (void)posix_fadvise(corpus->backing, 0, 0, POSIX_FADV_DONTNEED);
}

static double read_at_random(void *context)
{
    _Alignas(BLOCK) char buffer[BLOCK];
    drop_backing(context);
    return read_at(context, NULL, next_block(context), buffer, BLOCK);
}

void measure_random_reads(struct corpus *corpus, double seconds)
{
    corpus->trial->result.figures[FIG_RANDOM_RATE] =
        trial_time(corpus->trial, FIG_RANDOM_READ, seconds, read_at_random, corpus);
}

struct reader {
    struct corpus *corpus;
    pthread_t thread;
    pthread_rwlock_t *gate;
    const double *began;
    double seconds;
    bool is_lone_stream, streams;
    char *buffer;
    uint64_t block;
    double reads, ended;  /* in all */
    double counted, span; /* once it had settled: reads, and their seconds */
    _Atomic bool is_ready;
};

/* Some clients read ahead for each descriptor, so each stream has its own, as jobs do. */
static struct own_file open_own(const struct reader *reader)
{
    const struct corpus_file *file = file_with(reader->corpus, &(uint64_t){reader->block});
    int fd = reader->streams && file->direct
                 ? open(fd_link(file->fd).text, fcntl(file->fd, F_GETFL) & ~O_NOFOLLOW)
                 : -1;
    return (struct own_file){fd < 0 ? NULL : file, fd};
}

static void *read_on(void *argument)
{
    struct reader *reader = argument;
    struct corpus *corpus = reader->corpus;
    struct own_file own = open_own(reader);
    reader->is_ready = true;
    pthread_rwlock_rdlock(reader->gate);
    pthread_rwlock_unlock(reader->gate);
    double from = *reader->began;
    double until = from;
    double counted = 0;
    double settled = from + reader->seconds * (reader->is_lone_stream ? 0.7 : 0.33);
    double deadline = from + reader->seconds;
    uint64_t reads = 0;
    do {
        /* Queues take a while to fill, and read-ahead some tens of megabytes to grow. So the count
         * starts again after that. */
        if (until > settled ||
            (reader->is_lone_stream && reads == SETTLING_CHUNKS && settled < deadline)) {
            deadline = fmin(deadline, until + (deadline - settled));
            settled = HUGE_VAL;
            from = until;
            counted = 0;
        }
        reader->block = reader->streams ? reader->block + CHUNK_BLOCKS : next_block(corpus);
        if (reader->streams && reads++ % 8 == 0 && corpus->blocks < ENOUGH_BLOCKS / 8)
            drop_backing(corpus);
        if (read_at(corpus, &own, reader->block, reader->buffer, reader->streams ? CHUNK : BLOCK) <
            0)
            break;
        until = clock_now();
        reader->reads++;
        reader->ended = until;
        reader->counted = ++counted;
        reader->span = until - from;
    } while (trial_goes_on(corpus->trial, deadline));
    if (own.file)
        close(own.fd);
    return NULL;
}

/* Memory that is touched for the first time costs more than a fast disk does, so it is kept. */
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

/* Readers that got only a few turns were draining a queue, and their own rates would add up to more
 * than the storage gave. */
static double rate_of(const struct reader *workers, unsigned count, double began)
{
    enum { LEAST_TURNS = 5 };
    struct reader sum = {.ended = began};
    bool is_steady = true;
    for (const struct reader *at = workers; at < workers + count; at++) {
        sum.reads += at->reads;
        sum.counted += at->counted;
        sum.span += at->span / count;
        sum.ended = fmax(sum.ended, at->ended);
        is_steady &= at->counted >= LEAST_TURNS;
    }
    if (sum.reads <= 0)
        return NAN;
    return is_steady ? sum.counted / sum.span : sum.reads / (sum.ended - began);
}

double measure_readers(struct corpus *corpus, bool streams, unsigned readers, double seconds)
{
    struct reader workers[MOST_RANDOM_READERS];
    size_t size = streams ? CHUNK : BLOCK;
    char *buffers = warm_buffers(readers * size);
    uint64_t chunks = corpus->blocks / CHUNK_BLOCKS;
    uint64_t first = next_block(corpus) / CHUNK_BLOCKS;
    double began = 0;
    pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    pthread_rwlock_wrlock(&gate);
    unsigned started = 0;
    for (struct reader *at = workers; buffers && started < readers; at++, started++) {
        *at = (struct reader){corpus,
                              .gate = &gate,
                              &began,
                              seconds,
                              streams && readers == 1,
                              streams,
                              buffers + started * size,
                              (first + chunks * started / readers) * CHUNK_BLOCKS};
        if (pthread_create(&at->thread, &attributes, read_on, at) != 0)
            break;
    }
    for (unsigned i = 0; i < started; i++)
        while (!workers[i].is_ready)
            usleep(200);
    drop_backing(corpus);
    began = clock_now();
    pthread_rwlock_unlock(&gate);
    for (unsigned i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_attr_destroy(&attributes);
    return started == readers ? rate_of(workers, started, began) : (double)NAN;
}

struct workload {
    struct corpus *corpus;
    bool streams;
};

static double try_readers(void *context, unsigned readers, double seconds)
{
    const struct workload *workload = context;
    return workload->corpus->trial->stop
               ? (double)NAN
               : measure_readers(workload->corpus, workload->streams, readers, seconds);
}

void measure_scaling(struct corpus *corpus, bool streams, double seconds)
{
    double *figures = corpus->trial->result.figures;
    double scale = streams ? CHUNK : 1;
    struct scaling found = scaling_find(figures[streams ? FIG_STREAM : FIG_RANDOM_RATE] / scale,
                                        streams ? MOST_STREAMS : MOST_RANDOM_READERS, seconds,
                                        try_readers, &(struct workload){corpus, streams});
    if (!found.readers)
        return;
    figures[streams ? FIG_STREAM_PEAK : FIG_RANDOM_PEAK] = found.rate * scale;
    figures[streams ? FIG_STREAM_READERS : FIG_RANDOM_READERS] = found.readers;
}

void measure_small_files(struct trial *trial, const struct string_list *files, double seconds)
{
    char *buffer = warm_buffers(CHUNK);
    double began = clock_now();
    double count = 0;
    uint64_t first = trial_seed();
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
        if (!trial_goes_on(trial, began + seconds))
            break;
    }
    if (count > 0)
        trial->result.figures[FIG_SMALL_FILES] = count / (clock_now() - began);
}
