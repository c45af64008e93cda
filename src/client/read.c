#include "client/read.h"

#include "client/copies.h"
#include "client/drafting.h"
#include "client/frozen.h"
#include "client/observations.h"
#include "client/original.h"
#include "client/report.h"
#include "client/resident.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "shm/blocks.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/raw.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

enum {
    PIECE = 4 * MIB,   /* so that a large read is copied while the rest of it arrives */
    REPORT_STEP = MIB, /* how often a reader that hits tells the helper where it is */
    CLAIM_TIMEOUT = 50 * MILLISECOND, /* for the helper to take up a block */
    BLOCK_TIMEOUT = 2 * SECOND,       /* for a block that it is fetching */
    BACKOFF = SECOND, /* for which a descriptor does not wait again after a timeout */
    WAIT_SLICE = 10 * MILLISECOND,
};

static void count_cached(struct slot *slot, int fd, uint64_t bytes)
{
    atomic_fetch_add_explicit(&slot->bytes_read, bytes, memory_order_relaxed);
    COUNT(cached_bytes, bytes);
    report_served("read", about_fd(fd));
}

/* Whether the helper has looked at the file, and it has no record all the same. */
static bool cannot_be_cached(const struct slot *slot)
{
    struct binding binding = name_binding(session.shm, slot->name);
    const struct file *file = file_load(session.shm, binding.file, &(struct file){0});
    return binding.checked > session.run->started && (!file || file_is_dead(file));
}

static void count_remote(struct slot *slot, int fd, uint64_t bytes, usec_t waited,
                         enum reason reason)
{
    atomic_fetch_add_explicit(&slot->bytes_read, bytes, memory_order_relaxed);
    COUNT(remote_bytes, bytes);
    if (bytes || waited)
        report("read", ACTION_ORIGIN, reason, about_fd(fd), waited);
    if (waited && !slot->streak && !slot->draft_size && cannot_be_cached(slot))
        (void)post_event(&(struct event){.kind = EVENT_WAITED, .name = slot->name}, true);
    resident_note_read(slot, waited);
    drafting_note_read(slot, fd, waited);
}

void read_count(struct slot *slot, int fd, uint64_t bytes, usec_t began, enum reason otherwise)
{
    if (slot->kind == SLOT_ORIGINAL)
        count_remote(slot, fd, bytes, began ? storage_wait(began, bytes) : 0,
                     why_not_served(slot, otherwise));
    else if (slot->kind == SLOT_COPY && bytes)
        count_cached(slot, fd, bytes);
}

void stream_read_end(const struct stream_read *read, const FILE *stream, size_t taken)
{
    size_t held = taken + stream_buffered(stream);
    if (read->slot && held > read->buffered)
        read_count(read->slot, stream->_fileno, held - read->buffered, read->began,
                   read->slot->refusal ? read->slot->refusal : REASON_STREAM);
}

/* Describes a read for the helper, and keeps count of the bytes that were read in a row. */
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

/* Whether a read crosses a multiple of `step`. */
static bool passes_step(const struct event *read, uint64_t step)
{
    return read->offset / step != (read->offset + read->length) / step;
}

static void announce_uncached(struct event *read)
{
    read->flags = EVENT_MISS | EVENT_UNSEEN;
    if (read->streak <= read->length || passes_step(read, LONG_STREAK))
        (void)post_event(read, true);
}

void read_announce_uncached(struct slot *slot, uint64_t offset, size_t size)
{
    struct event read = read_event(slot, offset, size);
    if (!is_resident(slot, offset, size))
        announce_uncached(&read);
}

/* The first block from `block` on that a read up to `end` lacks, or UINT64_MAX. */
static uint64_t first_missing(const struct file *file, uint64_t block, uint64_t end)
{
    enum copy_state state = file_state(file);
    if (state != COPY_PARTIAL)
        return state == COPY_WHOLE ? UINT64_MAX : block;
    block = blocks_first_missing(file, block, blocks_in(end));
    return block < blocks_in(end) ? block : UINT64_MAX;
}

static bool lacks_room(const struct file *file)
{
    return file_flags(file) & FILE_NO_ROOM || session.run->helper.lacks_room;
}

/* Waits while the blocks up to `end` keep arriving, and says whether all are there. A helper that
 * was `asked` for them gets a moment to start. */
static bool await_blocks(struct slot *slot, struct file *file, uint64_t offset, uint64_t end,
                         bool asked)
{
    uint64_t block = offset / BLOCK_SIZE;
    usec_t progress = now();
    for (;;) {
        uint32_t sequence = waitq_sequence(session.shm, file->id);
        uint64_t missing = first_missing(file, block, end);
        if (missing == UINT64_MAX || file_is_dead(file))
            return !file_is_dead(file);
        usec_t time = now();
        if (missing != block)
            progress = time;
        block = missing;
        bool coming = block_is_on_its_way(file, block, time);
        if (time < slot->retry_after || (!coming && (!asked || lacks_room(file))))
            return false;
        bool busy = coming || session.run->helper.in_flight > 0;
        if (time > progress + (busy ? BLOCK_TIMEOUT : CLAIM_TIMEOUT) ||
            (!coming && !run_has_helper(session.run, time))) {
            slot->retry_after = time + BACKOFF;
            return false;
        }
        (void)waitq_wait(session.shm, file->id, sequence, WAIT_SLICE);
        report("read", ACTION_WAIT, REASON_FIRST_READ, about_fd((int)(slot - fd_table)),
               now() - time);
    }
}

/* Posts the read, and says whether the helper will fetch what is missing. */
static bool announce(const struct file *file, struct event *read)
{
    uint64_t end = file ? min_u64(read->offset + read->length, file->attrs.size) : UINT64_MAX;
    if (file && first_missing(file, read->offset / BLOCK_SIZE, end) == UINT64_MAX) {
        if (file_state(file) != COPY_WHOLE && read->streak &&
            passes_step(read, read->streak < REPORT_STEP ? BLOCK_SIZE : REPORT_STEP))
            (void)post_event(read, true);
        return false;
    }
    /* The helper knows of such a stream already, and has no blocks for it. If the client reads
     * ahead by itself, the news can wait for the helper's next tick. */
    bool is_known = (!file || file_flags(file) & FILE_NO_ROOM) && read->streak >= REPORT_STEP;
    if (is_known && !passes_step(read, REPORT_STEP))
        return false;
    bool can_wait =
        is_known && file && run_device_traits(session.run, file->attrs.id.dev) & FS_READS_AHEAD;
    read->flags = EVENT_MISS;
    return post_event(read, !can_wait) &&
           (read->length >= LARGE_READ || read->streak >= LONG_STREAK);
}

struct verdict decide_read(struct slot *slot, int fd, struct file *buffer)
{
    struct file *file = validate_slot(slot, fd, buffer);
    if (!file)
        return refuse(why_not_served(slot, REASON_CHANGED));
    if (!session.run->config.never_rechecks && !slot_is_frozen(slot, file) &&
        file_is_marked(file, MARK_DATABASE) && !sqlite_may_serve(slot, fd, file))
        return refuse(why_not_served(slot, REASON_LIVE_DATABASE));
    /* Once the helper is gone, a run with another shared index may take the partial copies over. */
    if (file_state(file) != COPY_WHOLE && !run_has_helper(session.run, now()))
        return refuse(REASON_NO_HELPER);
    return serve(file);
}

/* One read_range in progress. */
struct range {
    struct slot *slot;
    int fd;
    struct verdict verdict;
    bool asked; /* the helper will fetch what is missing */
    int copy;   /* negative until it is needed */
    mover *move;
    void *context;
};

/* Returns the count or a negative errno, which is -ENODATA if the original has to be read. */
static long move_cached(struct range *range, uint64_t offset, size_t size, size_t done)
{
    struct file *file = range->verdict.file;
    if (offset >= file->attrs.size)
        return -ENODATA;
    size = min_u64(size, file->attrs.size - offset);
    if (!await_blocks(range->slot, file, offset, offset + size, range->asked))
        return -ENODATA;
    if (range->copy < 0 && (!slot_holds_original(range->slot, range->fd) ||
                            (range->copy = copy_open(file, O_RDONLY | O_CLOEXEC)) < 0))
        return -ENODATA;
    long moved = range->move(range->copy, offset, size, done, range->context);
    if (moved == 0 || moved == -EIO)
        file_kill(file);
    if (moved > 0)
        count_cached(range->slot, range->fd, (uint64_t)moved);
    return moved > 0 || moved == -EINTR || moved == -EPIPE ? moved : -ENODATA;
}

static long move_original(struct range *range, uint64_t offset, size_t size, size_t done)
{
    struct slot *slot = range->slot;
    observe_before_read(slot->name);
    usec_t began = now();
    long moved = range->move(range->fd, offset, size, done, range->context);
    uint64_t bytes = moved > 0 ? (uint64_t)moved : 0;
    usec_t waited = storage_wait(began, bytes);
    count_remote(
        slot, range->fd, bytes, waited,
        why_not_served(slot, range->verdict.file ? REASON_FIRST_READ : range->verdict.reason));
    /* To find the end of the file where a living record has it tells the job nothing. */
    struct file buffer;
    const struct file *file = moved ? NULL : slot_file(slot, &buffer);
    if (!file || file_is_dead(file) || offset < file->attrs.size ||
        !slot_holds_original(slot, range->fd))
        observe_original_read(slot, range->fd);
    return moved;
}

long read_range(struct slot *slot, int fd, uint64_t offset, size_t size, mover *move, void *context)
{
    size = min_u64(size, MOVE_MAX);
    if (is_resident(slot, offset, size))
        return move_original(
            &(struct range){slot, fd, refuse(REASON_IN_MEMORY), false, -1, move, context}, offset,
            size, 0);
    struct event read = read_event(slot, offset, size);
    if (size >= LARGE_READ && slot->writing != WRITING_MAYBE && !slot->is_changing &&
        !slot->draft_size)
        await_first_binding(slot);
    struct file buffer;
    struct range range = {slot, fd, decide_read(slot, fd, &buffer), false, -1, move, context};
    const struct file *file = range.verdict.file;
    if (slot->writing == WRITING_MAYBE || slot->is_changing)
        announce_uncached(&read);
    else if (!slot->draft_size &&
             (file ? offset < file->attrs.size : range.verdict.reason != REASON_SKIPPED))
        range.asked = announce(file, &read);
    if (!file)
        return move_original(&range, offset, size, 0);

    /* A piece that stops at the record's end leaves the rest to the original. */
    uint64_t known = offset + size > file->attrs.size && !size_is_validated(slot, file)
                         ? file->attrs.size - min_u64(offset, file->attrs.size)
                         : 0;
    size_t done = 0;
    long moved;
    size_t piece;
    do {
        piece = min_u64((done < known ? known : size) - done, PIECE);
        moved = move_cached(&range, offset + done, piece, done);
        if (moved == -ENODATA)
            moved = move_original(&range, offset + done, piece, done);
        done += moved > 0 ? (size_t)moved : 0;
    } while (moved == (long)piece && done < size);
    cleanup_close(&range.copy);
    return done ? (long)done : moved;
}

/* A reader in a row for which no blocks are there, and none are coming, reports only once in a
 * REPORT_STEP. Until then there is nothing to decide, and this says for how many bytes that is. */
static void allow_passing(struct slot *slot, uint64_t end)
{
    if (slot->streak < REPORT_STEP || sqlite_is_local(slot))
        return;
    struct file buffer;
    const struct file *file = slot_file(slot, &buffer);
    if (file && (!(file_flags(file) & FILE_NO_ROOM) || end >= file->attrs.size ||
                 first_missing(file, end / BLOCK_SIZE, end + 1) == UINT64_MAX))
        return;
    slot->passing_reason = why_not_served(slot, REASON_FIRST_READ);
    if (file || slot->passing_reason == REASON_SKIPPED)
        slot->passing = (uint32_t)min_u64(REPORT_STEP - 1 - end % REPORT_STEP,
                                          file ? file->attrs.size - end : UINT64_MAX);
}

/* Such a read, which costs little more than the call itself. */
static long read_in_passing(struct slot *slot, int fd, void *buffer, size_t size)
{
    usec_t began = now();
    long got = SYS(SYS_read, fd, buffer, size);
    uint64_t bytes = got > 0 ? (uint64_t)got : 0;
    slot->passing = bytes == size ? slot->passing - (uint32_t)min_u64(size, slot->passing) : 0;
    slot->next_offset += bytes;
    slot->streak += bytes;
    count_remote(slot, fd, bytes, storage_wait(began, bytes), slot->passing_reason);
    observe_original_read(slot, fd);
    return got;
}

static long into_memory(int from, uint64_t offset, size_t size, size_t done, void *buffer)
{
    return SYS(SYS_pread64, from, (char *)buffer + done, size, offset);
}

/* A failing cache disk gives an error, or stops short of the end. The original is read then. */
static long read_copy(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset)
{
    long got = SYS(SYS_pread64, fd, buffer, size, offset);
    bool is_cut = got >= 0 && (size_t)got < min_u64(size, MOVE_MAX) &&
                  offset + (uint64_t)got < slot_held_file(slot, &(struct file){0})->attrs.size;
    usec_t began = 0;
    if ((copy_failed(got) || is_cut) && revert_for(fd, REASON_CACHE_FAILED) == 0) {
        began = now();
        got = SYS(SYS_pread64, fd, buffer, size, offset);
    }
    if (got > 0)
        read_count(slot, fd, (uint64_t)got, began, REASON_CACHE_FAILED);
    return got;
}

static long read_at(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset)
{
    sqlite_note_read(slot, size, offset);
    if (slot->kind == SLOT_COPY && slot->lacks_spare_fd)
        return original_read_in_child(slot, fd, buffer, size, offset);
    if (slot->kind == SLOT_COPY)
        return read_copy(slot, fd, buffer, size, offset);
    if (sqlite_is_local(slot))
        return sqlite_read(slot, fd, buffer, size, offset);
    return sqlite_after_read(slot, read_range(slot, fd, offset, size, into_memory, buffer));
}

static long read_parts_at(struct slot *slot, int fd, const struct iovec *parts, int count,
                          uint64_t offset)
{
    long done = 0;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (!part->iov_len)
            continue;
        long got = read_at(slot, fd, part->iov_base, part->iov_len, offset + (uint64_t)done);
        if (got < 0)
            return done ? done : got;
        done += got;
        if ((size_t)got < part->iov_len)
            break;
    }
    return done;
}

/* A short read of a copy at its descriptor's offset, in one call where all goes well. Otherwise it
 * leaves the offset as it was, and returns -ENODATA. */
static long read_on_in_copy(struct slot *slot, int fd, void *buffer, size_t size)
{
    fd_table_enter();
    bool is_copy = slot->kind == SLOT_COPY && !slot->lacks_spare_fd;
    long got = is_copy ? SYS(SYS_read, fd, buffer, size) : -ENODATA;
    if (got >= 0 && (size_t)got < size) {
        long end = (long)slot_held_file(slot, &(struct file){0})->attrs.size;
        if (got < end && SYS(SYS_lseek, fd, 0, SEEK_CUR) < end) {
            (void)SYS(SYS_lseek, fd, -got, SEEK_CUR);
            got = -ENODATA;
        }
    }
    fd_table_leave();
    if (got > 0)
        count_cached(slot, fd, (uint64_t)got);
    return got < 0 ? -ENODATA : got;
}

/* The descriptor's offset is shared with other threads and processes, so it stays in the kernel.
 * Moving it first claims the range in one step, and what was not there to read is given back. */
long read_parts(int fd, const struct iovec *parts, int count, off_t offset, long size)
{
    struct slot *slot = &fd_table[fd];
    if (offset >= 0)
        return read_parts_at(slot, fd, parts, count, (uint64_t)offset);
    if (count == 1 && size <= slot->passing)
        return read_in_passing(slot, fd, parts->iov_base, (size_t)size);
    slot->passing = 0;
    long got = count == 1 && size <= SMALL_FILE && slot->kind == SLOT_COPY
                   ? read_on_in_copy(slot, fd, parts->iov_base, (size_t)size)
                   : -ENODATA;
    if (got != -ENODATA)
        return got;
    long end = fd_table_seek(fd, size, SEEK_CUR);
    if (end < size)
        return READ_AS_IT_IS;
    got = read_parts_at(slot, fd, parts, count, (uint64_t)(end - size));
    if (got < size)
        (void)fd_table_seek(fd, (got > 0 ? got : 0) - size, SEEK_CUR);
    else if (slot->kind == SLOT_ORIGINAL)
        allow_passing(slot, (uint64_t)end);
    return got;
}

/* A file that may be growing is read as it is: a claim past its end could skip what is appended, or
 * misplace a write through the same descriptor. */
static bool may_grow(struct slot *slot, int fd, uint64_t size)
{
    if (slot->kind == SLOT_COPY || sqlite_is_local(slot))
        return false;
    if (slot->writing != WRITING_UNPROVEN && !slot->is_changing)
        return slot->writing != WRITING_NEVER || !slot->name;
    const struct file *file = validate_slot(slot, fd, &(struct file){0});
    return !file || (uint64_t)SYS(SYS_lseek, fd, 0, SEEK_CUR) + size > file->attrs.size;
}

long read_prepare(int fd, const struct iovec *parts, int count, off_t offset)
{
    struct slot *slot = slot_of(fd);
    if (!slot || !parts || count <= 0 || count > IOV_MAX || offset < -1)
        return 0;
    uint64_t size = 0;
    for (int i = 0; i < count; i++)
        size += min_u64(parts[i].iov_len, (uint64_t)MOVE_MAX + 1);
    int status = keep_current(slot, fd);
    if (status < 0 && !slot->lacks_spare_fd)
        return status;
    if (slot->kind == SLOT_EMPTY || (size > MOVE_MAX && count > 1) ||
        (offset == -1 && may_grow(slot, fd, size)))
        return 0;
    return (long)min_u64(size, MOVE_MAX);
}
