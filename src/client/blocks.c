#include "client/blocks.h"

#include "client/copies.h"
#include "client/frozen.h"
#include "client/observations.h"
#include "client/validate.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>

enum {
    PIECE = 4 * MIB,   /* so that a large read is copied while the rest of it arrives */
    REPORT_STEP = MIB, /* how often a reader that hits tells the helper where it is */
    CLAIM_PATIENCE = 50 * MILLISECOND, /* for the helper to take up a block */
    BLOCK_PATIENCE = 2 * SECOND,       /* for a block that it is fetching */
    SULK = SECOND,
    WAIT_SLICE = 10 * MILLISECOND,
};

void blocks_count(struct slot *slot, uint64_t bytes, bool cached)
{
    atomic_fetch_add_explicit(&slot->bytes_read, bytes, memory_order_relaxed);
    if (cached)
        COUNT(cached_bytes, bytes);
    else
        COUNT(remote_bytes, bytes);
}

static struct event read_event(struct slot *slot, uint64_t offset, size_t size)
{
    bool follows = atomic_exchange(&slot->next_offset, offset + size) == offset;
    uint64_t streak = follows ? slot->streak + size : 0;
    slot->streak = streak;
    return (struct event){EVENT_READ,
                          0,
                          slot->name,
                          offset,
                          (uint32_t)min_u64(size, MOVE_MAX),
                          (uint32_t)min_u64(streak, UINT32_MAX)};
}

static bool passes_step(const struct event *read, uint64_t step)
{
    return read->offset / step != (read->offset + read->length) / step;
}

static void announce_unseen(struct event *read)
{
    read->flags = EVENT_MISS | EVENT_UNSEEN;
    if (read->streak <= read->length || passes_step(read, LONG_STREAK))
        (void)post_event(read, true);
}

void blocks_announce_unseen(struct slot *slot, uint64_t offset, size_t size)
{
    struct event read = read_event(slot, offset, size);
    announce_unseen(&read);
}

/* The first block from `block` on that a read up to `end` lacks, or UINT64_MAX. */
static uint64_t first_missing(const struct file *file, uint64_t block, uint64_t end)
{
    uint32_t state = file->state;
    if (state != COPY_PARTIAL)
        return state == COPY_WHOLE ? UINT64_MAX : block;
    const _Atomic uint8_t *blocks = file_blocks(session.shm, file);
    for (; block < blocks_in(end); block++)
        if (blocks[block] != BLOCK_PRESENT)
            return block;
    return UINT64_MAX;
}

static bool on_its_way(const struct file *file, uint64_t block, uint64_t time)
{
    return file->state == COPY_PARTIAL &&
           block_on_its_way(session.shm, file_blocks(session.shm, file)[block], time);
}

/* Waits while blocks keep arriving. A helper that was `asked` for them gets a moment to start. */
static bool await_blocks(struct slot *slot, struct file *file, uint64_t offset, uint64_t end,
                         bool asked)
{
    uint32_t topic = file_id(session.shm, file);
    uint64_t block = offset / BLOCK_SIZE;
    uint64_t progress = now();
    for (;;) {
        uint32_t count = waitq_sequence(session.shm, topic);
        uint64_t missing = first_missing(file, block, end);
        if (missing == UINT64_MAX || file->dead)
            return !file->dead;
        uint64_t time = now();
        if (missing != block)
            progress = time;
        block = missing;
        bool coming = on_its_way(file, block, time);
        if (time < slot->impatient_until || (!coming && (!asked || file->flags & FILE_NO_ROOM)))
            return false;
        bool busy = coming || session.run->in_flight > 0;
        if (time > progress + (busy ? BLOCK_PATIENCE : CLAIM_PATIENCE) ||
            (!coming && !run_has_helper(session.run, time))) {
            slot->impatient_until = time + SULK;
            return false;
        }
        (void)waitq_wait(session.shm, topic, count, WAIT_SLICE);
        COUNT(waited, now() - time);
    }
}

/* Posts the read, and says whether the helper will fetch what is missing. */
static bool announce(const struct file *file, struct event *read)
{
    uint64_t end = file ? min_u64(read->offset + read->length, file->attrs.size) : UINT64_MAX;
    if (file && first_missing(file, read->offset / BLOCK_SIZE, end) == UINT64_MAX) {
        if (file->state != COPY_WHOLE && read->streak &&
            passes_step(read, read->streak < REPORT_STEP ? BLOCK_SIZE : REPORT_STEP))
            (void)post_event(read, true);
        return false;
    }
    if (file && file->flags & FILE_NO_ROOM && read->streak >= REPORT_STEP &&
        !passes_step(read, REPORT_STEP))
        return false; /* the helper knows of this stream, and reads ahead in the original */
    read->flags = EVENT_MISS;
    return post_event(read, true) && (read->length >= LARGE_READ || read->streak >= LONG_STREAK);
}

struct source {
    struct file *file;
    int copy;
    bool asked;
};

/* Returns the count, or -1 if the original has to be asked. */
static long move_cached(struct slot *slot, struct source *source, uint64_t offset, size_t size,
                        size_t done, mover *move, void *context)
{
    struct file *file = source->file;
    if (!file || offset >= file->attrs.size)
        return -1;
    size = min_u64(size, file->attrs.size - offset);
    if (!await_blocks(slot, file, offset, offset + size, source->asked))
        return -1;
    if (source->copy < 0 && (source->copy = copy_open(file, O_RDONLY | O_CLOEXEC)) < 0)
        return -1;
    long moved = move(source->copy, offset, size, done, context);
    if (moved == 0 || moved == -EIO)
        file_kill(session.shm, file);
    if (moved > 0)
        blocks_count(slot, (uint64_t)moved, true);
    return moved > 0 || moved == -EINTR || moved == -EPIPE ? moved : -1;
}

static long move_original(struct slot *slot, int fd, uint64_t offset, size_t size, size_t done,
                          mover *move, void *context)
{
    uint64_t began = now();
    long moved = move(fd, offset, size, done, context);
    COUNT(waited, now() - began);
    /* To find the end where a living record has it is no news. */
    const struct file *file = file_at(session.shm, slot->file);
    if (moved != 0 || !file || file->dead || offset < file->attrs.size)
        saw_original(fd, slot->name);
    if (moved > 0)
        blocks_count(slot, (uint64_t)moved, false);
    return moved;
}

static struct file *file_to_serve(struct slot *slot, int fd)
{
    struct file *file = validate_slot(slot, fd);
    if (!file || (!session.run->never_rechecks && !slot_is_frozen(slot, file) &&
                  mark_is_set(session.shm, file->attrs.id, MARK_DATABASE)))
        return NULL;
    /* Once its helper is gone, a run with another shared index may come to own the cache directory.
     */
    if (file->state != COPY_WHOLE && !run_has_helper(session.run, now()))
        return NULL;
    return slot_holds_original(slot, fd) ? file : NULL;
}

long blocks_move(struct slot *slot, int fd, uint64_t offset, size_t size, mover *move,
                 void *context)
{
    size = min_u64(size, MOVE_MAX);
    struct event read = read_event(slot, offset, size);
    if (size >= LARGE_READ && slot->writing == WRITING_NEVER)
        await_first_binding(slot);
    struct source source = {.file = file_to_serve(slot, fd), .copy = -1};
    if (slot->writing == WRITING_MAYBE)
        announce_unseen(&read);
    else if (!source.file || offset < source.file->attrs.size)
        source.asked = announce(source.file, &read);
    if (!source.file)
        return move_original(slot, fd, offset, size, 0, move, context);

    size_t done = 0;
    long moved;
    size_t piece;
    do {
        piece = min_u64(size - done, PIECE);
        moved = move_cached(slot, &source, offset + done, piece, done, move, context);
        if (moved == -1)
            moved = move_original(slot, fd, offset + done, piece, done, move, context);
        done += moved > 0 ? (size_t)moved : 0;
    } while (moved == (long)piece && done < size);
    if (source.copy >= 0)
        sys_close(source.copy);
    return done ? (long)done : moved;
}
