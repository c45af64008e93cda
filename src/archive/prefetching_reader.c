#include "archive/prefetching_reader.h"
#include "archive/libarchive.h"
#include "shm/shm.h"
#include "util/files.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* The window opens as pieces are used, so that a reader that jumps about wastes little. */
enum { THREADS = 48, SLOTS = 256, PIECE = 2 * MIB, FIRST_WINDOW = 2 * PIECE, WINDOW = 48 * MIB };

struct slot {
    void *data;
    size_t size;
    int error;
    bool is_ready;
};

struct reader {
    pthread_mutex_t lock;
    pthread_cond_t room, ready;
    const struct found *next, *end; /* what is to be handed to a thread */
    uint64_t offset;
    size_t taken, given; /* slots, ever */
    uint64_t held, window;
    struct slot slots[SLOTS], current;
    pthread_t threads[THREADS];
    unsigned started, idle;
    bool is_stopped;
};

/* Only after the last piece is the server asked; the open has asked it for a file of one. */
static int read_piece(const struct found *found, uint64_t offset, struct slot *slot)
{
    struct attrs attrs = {0};
    int fd = open(found_real(found), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    slot->data = malloc(slot->size);
    ssize_t got = slot->data && lseek(fd, (off_t)offset, SEEK_SET) >= 0
                      ? read_fully(fd, slot->data, slot->size)
                      : -1;
    bool is_last = offset && offset + slot->size == found->size;
    int error =
        got < 0 ? -errno
                : attrs_get(fd, "", AT_EMPTY_PATH | (is_last ? STATX_FORCE : STATX_CACHED), &attrs);
    close(fd);
    return error                                                          ? error
           : (size_t)got == slot->size && found_is_version(found, &attrs) ? 0
                                                                          : ARCHIVES_CHANGED;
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

static void *work(void *context);

static void call_thread(struct reader *reader)
{
    if (!has_work(reader))
        return;
    if (reader->idle)
        pthread_cond_signal(&reader->room);
    else if (reader->started < THREADS &&
             pthread_create(&reader->threads[reader->started], NULL, work, reader) == 0)
        reader->started++;
}

static void *work(void *context)
{
    struct reader *reader = context;
    pthread_mutex_lock(&reader->lock);
    while (!reader->is_stopped) {
        if (!has_work(reader)) {
            reader->idle++;
            pthread_cond_wait(&reader->room, &reader->lock);
            reader->idle--;
            continue;
        }
        const struct found *found = reader->next;
        uint64_t offset = reader->offset;
        struct slot *slot = &reader->slots[reader->taken++ % SLOTS];
        slot->size = min_u64(PIECE, found->size - offset);
        reader->offset += slot->size;
        reader->held += slot->size;
        call_thread(reader);
        pthread_mutex_unlock(&reader->lock);
        slot->error = read_piece(found, offset, slot);
        pthread_mutex_lock(&reader->lock);
        slot->is_ready = true;
        pthread_cond_signal(&reader->ready);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

struct reader *reader_start(const struct found *items, size_t count, uint64_t offset)
{
    struct reader *reader = malloc(sizeof *reader);
    if (reader)
        *reader = (struct reader){PTHREAD_MUTEX_INITIALIZER,
                                  PTHREAD_COND_INITIALIZER,
                                  PTHREAD_COND_INITIALIZER,
                                  items,
                                  items + count,
                                  offset,
                                  .window = FIRST_WINDOW};
    return reader;
}

ssize_t reader_next(struct reader *reader, const void **data)
{
    struct slot *slot = &reader->slots[reader->given % SLOTS];
    free(reader->current.data);
    pthread_mutex_lock(&reader->lock);
    reader->held -= reader->current.size;
    reader->window = min_u64(WINDOW, reader->window + 4 * reader->current.size);
    reader->current = (struct slot){0};
    call_thread(reader);
    if (reader->given < reader->taken || reader->next < reader->end) {
        while (reader->started && !slot->is_ready)
            pthread_cond_wait(&reader->ready, &reader->lock);
        reader->current = reader->started ? *slot : (struct slot){.error = -EAGAIN};
        *slot = (struct slot){0};
        reader->given += reader->started > 0;
    }
    pthread_mutex_unlock(&reader->lock);
    *data = reader->current.data;
    return reader->current.error ? reader->current.error : (ssize_t)reader->current.size;
}

void reader_stop(struct reader *reader)
{
    if (!reader)
        return;
    pthread_mutex_lock(&reader->lock);
    reader->is_stopped = true;
    pthread_cond_broadcast(&reader->room);
    pthread_mutex_unlock(&reader->lock);
    for (unsigned i = 0; i < reader->started; i++)
        pthread_join(reader->threads[i], NULL);
    for (size_t i = 0; i < SLOTS; i++)
        free(reader->slots[i].data);
    free(reader->current.data);
    free(reader);
}
