#include "ship/reel.h"

#include "base/files.h"
#include "board/board.h"
#include "ship/libarchive.h"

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

struct reel {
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

static bool has_work(struct reel *reel)
{
    while (reel->next < reel->end &&
           (!found_is_file(reel->next) || reel->offset >= reel->next->size)) {
        reel->next++;
        reel->offset = 0;
    }
    return reel->next < reel->end && reel->taken - reel->given < SLOTS && reel->held < reel->window;
}

static void *work(void *context);

static void call_thread(struct reel *reel)
{
    if (!has_work(reel))
        return;
    if (reel->idle)
        pthread_cond_signal(&reel->room);
    else if (reel->started < THREADS &&
             pthread_create(&reel->threads[reel->started], NULL, work, reel) == 0)
        reel->started++;
}

static void *work(void *context)
{
    struct reel *reel = context;
    pthread_mutex_lock(&reel->lock);
    while (!reel->is_stopped) {
        if (!has_work(reel)) {
            reel->idle++;
            pthread_cond_wait(&reel->room, &reel->lock);
            reel->idle--;
            continue;
        }
        const struct found *found = reel->next;
        uint64_t offset = reel->offset;
        struct slot *slot = &reel->slots[reel->taken++ % SLOTS];
        slot->size = min_u64(PIECE, found->size - offset);
        reel->offset += slot->size;
        reel->held += slot->size;
        call_thread(reel);
        pthread_mutex_unlock(&reel->lock);
        slot->error = read_piece(found, offset, slot);
        pthread_mutex_lock(&reel->lock);
        slot->is_ready = true;
        pthread_cond_signal(&reel->ready);
    }
    pthread_mutex_unlock(&reel->lock);
    return NULL;
}

struct reel *reel_start(const struct found *items, size_t count, uint64_t offset)
{
    struct reel *reel = malloc(sizeof *reel);
    if (reel)
        *reel = (struct reel){PTHREAD_MUTEX_INITIALIZER,
                              PTHREAD_COND_INITIALIZER,
                              PTHREAD_COND_INITIALIZER,
                              items,
                              items + count,
                              offset,
                              .window = FIRST_WINDOW};
    return reel;
}

ssize_t reel_next(struct reel *reel, const void **data)
{
    struct slot *slot = &reel->slots[reel->given % SLOTS];
    free(reel->current.data);
    pthread_mutex_lock(&reel->lock);
    reel->held -= reel->current.size;
    reel->window = min_u64(WINDOW, reel->window + 4 * reel->current.size);
    reel->current = (struct slot){0};
    call_thread(reel);
    if (reel->given < reel->taken || reel->next < reel->end) {
        while (reel->started && !slot->is_ready)
            pthread_cond_wait(&reel->ready, &reel->lock);
        reel->current = reel->started ? *slot : (struct slot){.error = -EAGAIN};
        *slot = (struct slot){0};
        reel->given += reel->started > 0;
    }
    pthread_mutex_unlock(&reel->lock);
    *data = reel->current.data;
    return reel->current.error ? reel->current.error : (ssize_t)reel->current.size;
}

void reel_stop(struct reel *reel)
{
    if (!reel)
        return;
    pthread_mutex_lock(&reel->lock);
    reel->is_stopped = true;
    pthread_cond_broadcast(&reel->room);
    pthread_mutex_unlock(&reel->lock);
    for (unsigned i = 0; i < reel->started; i++)
        pthread_join(reel->threads[i], NULL);
    for (size_t i = 0; i < SLOTS; i++)
        free(reel->slots[i].data);
    free(reel->current.data);
    free(reel);
}
