#include "archive/prefetching_reader.h"

#include "archive/libarchive.h"
#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/files.h"
#include "util/pool.h"

#include <fcntl.h>
#include <unistd.h>

/* The window grows as pieces are used, so that a consumer that seeks often wastes little. */
enum { THREADS = 48, SLOTS = 256, PIECE = 2 * MIB, FIRST_WINDOW = 2 * PIECE, WINDOW = 48 * MIB };

struct slot {
    void *data;
    size_t size;
    int error;
    bool is_ready;
};

/* The pool's lock guards all but `current`, which is the consumer's, and the data and error of a
 * slot that is not ready, which are those of the thread that has taken it. */
struct reader {
    struct pool pool;
    pthread_cond_t ready;
    const struct found *next, *end; /* the files that no thread has finished taking */
    uint64_t offset;                /* in `next` */
    size_t taken, given;            /* slots so far, by threads and to the consumer */
    uint64_t held, window;          /* the bytes that are read ahead, and their limit */
    struct slot slots[SLOTS], current;
};

/* The version is checked with the server only after the last piece, and not even then for a file of
 * one piece, whose open has just asked. */
static int read_piece(const struct found *found, uint64_t offset, struct slot *slot)
{
    struct attrs attrs = {0};
    AUTO_CLOSE int fd = open(found_real(found), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !(slot->data = malloc(slot->size)) || lseek(fd, (off_t)offset, SEEK_SET) < 0)
        return -errno;
    ssize_t got = read_fully(fd, slot->data, slot->size);
    bool is_last = offset && offset + slot->size == found->size;
    int error =
        got < 0 ? (int)got
                : attrs_get(fd, "", AT_EMPTY_PATH | (is_last ? STATX_FORCE : STATX_CACHED), &attrs);
    if (error)
        return error;
    return (size_t)got == slot->size && found_is_version(found, &attrs) ? 0 : ARCHIVES_CHANGED;
}

static bool has_work(struct reader *reader)
{
    while (reader->next < reader->end &&
           (!found_is_file(reader->next) || reader->offset >= reader->next->size)) {
        reader->next++;
        reader->offset = 0;
    }
    return reader->next < reader->end && reader->taken - reader->given < SLOTS &&
           reader->held < reader->window;
}

static bool read_ahead(void *context)
{
    struct reader *reader = context;
    if (!has_work(reader))
        return false;
    const struct found *found = reader->next;
    uint64_t offset = reader->offset;
    struct slot *slot = &reader->slots[reader->taken++ % SLOTS];
    slot->size = min_u64(PIECE, found->size - offset);
    reader->offset += slot->size;
    reader->held += slot->size;
    pool_unlock(&reader->pool);
    slot->error = read_piece(found, offset, slot);
    pool_relock(&reader->pool);
    slot->is_ready = true;
    pthread_cond_signal(&reader->ready);
    return true;
}

struct reader *reader_start(const struct found *items, size_t count, uint64_t offset)
{
    struct reader *reader = malloc(sizeof *reader);
    if (!reader)
        return NULL;
    *reader = (struct reader){
        .ready = PTHREAD_COND_INITIALIZER, items, items + count, offset, .window = FIRST_WINDOW};
    pool_init(&reader->pool, THREADS, read_ahead, reader);
    return reader;
}

ssize_t reader_next(struct reader *reader, const void **data)
{
    struct slot *slot = &reader->slots[reader->given % SLOTS];
    free(reader->current.data);
    LOCK_SCOPE(&reader->pool.lock);
    reader->held -= reader->current.size;
    reader->window = min_u64(WINDOW, reader->window + 4 * reader->current.size);
    reader->current = (struct slot){0};
    if (has_work(reader))
        pool_wake(&reader->pool);
    if (reader->given < reader->taken || reader->next < reader->end) {
        if (!reader->pool.started)
            return -EAGAIN;
        while (!slot->is_ready)
            pthread_cond_wait(&reader->ready, &reader->pool.lock);
        reader->current = *slot;
        *slot = (struct slot){0};
        reader->given++;
    }
    *data = reader->current.data;
    return reader->current.error ? reader->current.error : (ssize_t)reader->current.size;
}

void reader_stop(struct reader *reader)
{
    if (!reader)
        return;
    pool_stop(&reader->pool);
    for (size_t i = 0; i < SLOTS; i++)
        free(reader->slots[i].data);
    free(reader->current.data);
    free(reader);
}
