/* mmap. Page faults cannot be helped later, so it may wait, within a bound, for a whole copy. */
#include "client/blocks.h"
#include "client/changes.h"
#include "client/channels.h"
#include "client/copies.h"
#include "client/maps.h"
#include "client/remap.h"
#include "client/revert.h"
#include "client/sharing.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "preload/wrap.h"
#include "shm/marks.h"
#include "shm/runs.h"

#include <stdarg.h>
#include <sys/mman.h>

enum {
    /* All of a run's maps together wait for this long, plus a tenth of its time so far. */
    WAIT_ALLOWANCE = 30 * SECOND,
    RATE_KNOWN_AFTER = 500 * MILLISECOND,
    STALL = 3 * SECOND,
    WAIT_SLICE = 20 * MILLISECOND,
};

struct map_call {
    void *address;
    size_t length;
    int protection, flags;
    off_t offset;
};

DECLARE(void *, mmap, void *, size_t, int, int, int, off_t);

static void *map(const struct map_call *call, int fd)
{
    return PASS(mmap,
                (call->address, call->length, call->protection, call->flags, fd, call->offset),
                SYS(SYS_mmap, call->address, call->length, call->protection, call->flags, fd,
                    call->offset));
}

static void *map_as_it_is(const struct map_call *call, int fd)
{
    void *address = map(call, fd);
    if (address == MAP_FAILED || call->flags & MAP_ANONYMOUS || session.state < SESSION_UNSERVED)
        return address;
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode) || !attrs.nlink)
        return address;
    received_from(fd);
    if (call->flags & MAP_SHARED)
        sharing_mapped(address, fd, &attrs, call->protection & PROT_WRITE);
    return address;
}

static uint64_t allowance(uint64_t time)
{
    uint64_t earned = WAIT_ALLOWANCE + (time - session.run->started) / 10;
    return earned - min_u64(earned, session.run->map_waited);
}

/* Whether the rest, at the rate since `began`, would come within the allowance. */
static bool worth_waiting(const struct file *file, uint64_t began, uint32_t had, uint64_t time)
{
    uint64_t spent = time - began;
    uint64_t got = file->blocks_present - had;
    uint64_t missing = blocks_in(file->attrs.size) - file->blocks_present;
    if (spent < RATE_KNOWN_AFTER || !got)
        return spent < min_u64(STALL, allowance(time));
    return spent + missing * (spent / got) < allowance(time);
}

static void await_whole(const struct file *file)
{
    uint32_t topic = file_id(session.shm, file);
    uint32_t had = file->blocks_present;
    uint64_t began = now();
    uint64_t progress = began;
    for (uint32_t present = had;;) {
        uint32_t count = waitq_sequence(session.shm, topic);
        uint64_t time = now();
        if (present != file->blocks_present) {
            present = file->blocks_present;
            progress = time;
        }
        /* A signal ends the wait, so that the job can act on Ctrl-C. */
        if (file->state == COPY_WHOLE || file->dead || file->flags & FILE_NO_ROOM ||
            time > progress + STALL || !run_has_helper(session.run, time) ||
            !worth_waiting(file, began, had, time) ||
            !waitq_wait(session.shm, topic, count, WAIT_SLICE))
            break;
    }
    session.run->map_waited += now() - began;
    COUNT(waited, now() - began);
}

/* A window on a large file is like a read of that part, and no reason to fetch it all. */
static bool is_window(const struct map_call *call, uint64_t size)
{
    return size > SMALL_FILE && call->length < size / 8;
}

static bool may_map_copy(struct inode_id id)
{
    return !session.is_bypassed && !mark_is_set(session.shm, id, MARK_LOCKED) &&
           !mark_is_set(session.shm, id, MARK_FLOCKED);
}

static struct file *whole_file(struct slot *slot, int fd, const struct map_call *call)
{
    if (!slot->name || slot->writing != WRITING_NEVER || !may_map_copy(slot_inode(slot)))
        return NULL;
    await_first_binding(slot);
    struct file *file = validate_slot(slot, fd);
    if (file && file->state != COPY_WHOLE && !is_window(call, file->attrs.size) &&
        post_event(&(struct event){.kind = EVENT_MAP, .flags = EVENT_MISS, .name = slot->name},
                   true)) {
        await_whole(file);
        file = validate_slot(slot, fd);
    }
    return file && may_hand_out(file) && slot_holds_original(slot, fd) ? file : NULL;
}

static uint64_t bytes_mapped(const struct map_call *call, uint64_t size)
{
    return min_u64(call->length, size - min_u64(size, (uint64_t)call->offset));
}

/* In a turn, so that a thread that takes a lock finds the map either made or refused. */
static void *map_copy(struct slot *slot, struct file *file, int copy, const struct map_call *call)
{
    int saved = errno;
    void *address = MAP_FAILED;
    bool turn = turn_take();
    if (may_map_copy(file->attrs.id)) {
        maps_note(file);
        address = map(call, copy);
    }
    if (address != MAP_FAILED) {
        fd_table_note_map(slot, address, call->length);
        if (file->flags & FILE_WRITTEN) { /* meanwhile */
            maps_note(file);
            maps_revert(file->attrs.id);
        }
    }
    turn_end(turn);
    errno = saved;
    if (address == MAP_FAILED) /* a cache on a noexec mount, say: the original decides */
        return address;
    slot->bytes_read += bytes_mapped(call, file->attrs.size);
    COUNT(cached_maps, 1);
    return address;
}

static void *map_original(struct slot *slot, int fd, const struct map_call *call)
{
    struct attrs attrs;
    bool database = mark_is_set(session.shm, slot_inode(slot), MARK_DATABASE);
    if (database && sqlite_give_up(slot, fd) < 0)
        return (void *)with_errno(-EAGAIN); /* SQLite then reads instead */
    if (slot->writing == WRITING_NOT_YET && (!database || call->protection & PROT_WRITE))
        will_write_slot(slot);
    void *address = map_as_it_is(call, fd);
    if (address == MAP_FAILED || attrs_of_fd(fd, &attrs) < 0)
        return address;
    COUNT(remote_maps, 1);
    if (is_window(call, attrs.size))
        blocks_announce_unseen(slot, (uint64_t)call->offset, call->length);
    else
        (void)post_event(
            &(struct event){.kind = EVENT_MAP, .flags = EVENT_UNSEEN, .name = slot->name}, true);
    return address;
}

/* Such a map could not follow the file later: replacing its pages might lose another thread's
 * store, and would keep stores that a truncation discards. */
static bool takes_private_stores(const struct map_call *call)
{
    return call->protection & PROT_WRITE && !(call->flags & MAP_SHARED);
}

static void *map_remote(struct slot *slot, int fd, const struct map_call *call)
{
    void *address = MAP_FAILED;
    int status = keep_current(slot, fd);
    if (status < 0)
        return (void *)with_errno(status);
    if (slot->kind == SLOT_COPY && takes_private_stores(call))
        (void)revert_to_origin(fd);
    if (slot->kind == SLOT_COPY) {
        address = map_copy(slot, file_at(session.shm, slot->file), fd, call);
        if (address == MAP_FAILED)
            (void)revert_to_origin(fd);
    } else if (slot->kind == SLOT_ORIGINAL && !takes_private_stores(call)) {
        struct file *file = whole_file(slot, fd, call);
        int copy = file ? copy_open(file, O_RDONLY | O_CLOEXEC) : -1;
        if (copy >= 0) {
            address = map_copy(slot, file, copy, call);
            sys_close(copy);
        }
    }
    return address != MAP_FAILED ? address : map_original(slot, fd, call);
}

/* Allocators and sanitizers map memory before anything else in the process works. */
__attribute__((no_sanitize_thread)) STAND_IN(void *, mmap, void *address, size_t length,
                                             int protection, int flags, int fd, off_t offset)
{
    if (!wrappers_have_started && !fd_table_end)
        return (void *)with_errno(SYS(SYS_mmap, address, length, protection, flags, fd, offset));
    struct map_call call = {address, length, protection, flags, offset};
    struct slot *slot = flags & MAP_ANONYMOUS || !length ? NULL : slot_of(fd);
    return slot ? map_remote(slot, fd, &call) : map_as_it_is(&call, fd);
}
ALIAS(mmap64, mmap);

/* These two wait while maps are being replaced, which would otherwise bring one back. */
WRAPPER(int, munmap, void *address, size_t length)
{
    bool guarded = maps_exist();
    sharing_unmapped(address);
    if (guarded)
        fd_table_enter();
    int status = PASS(munmap, (address, length), SYS(SYS_munmap, address, length));
    if (guarded)
        fd_table_leave();
    return status;
}

WRAPPER(void *, mremap, void *address, size_t length, size_t new_length, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *to = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
    va_end(rest);
    bool guarded = maps_exist();
    if (guarded)
        fd_table_enter();
    void *moved = PASS(mremap, (address, length, new_length, flags, to),
                       SYS(SYS_mremap, address, length, new_length, flags, to));
    if (guarded)
        fd_table_leave();
    return moved;
}

/* Allocators call this all the time, with advice that does not last. */
WRAPPER(int, madvise, void *address, size_t length, int advice)
{
    enum { ADVICE_FREE = 8 }; /* MADV_FREE, which old headers lack */
    if (advice != MADV_DONTNEED && advice != ADVICE_FREE && advice != MADV_WILLNEED && maps_exist())
        remap_note_advice();
    return PASS(madvise, (address, length, advice), SYS(SYS_madvise, address, length, advice));
}

WRAPPER(int, posix_madvise, void *address, size_t length, int advice)
{
    if (maps_exist())
        remap_note_advice();
    return NEXT(posix_madvise)(address, length, advice);
}

WRAPPER(int, mlock, const void *address, size_t length)
{
    remap_note_advice();
    return PASS(mlock, (address, length), SYS(SYS_mlock, address, length));
}

WRAPPER(int, mlockall, int flags)
{
    remap_note_advice();
    return PASS(mlockall, (flags), SYS(SYS_mlockall, flags));
}
