#include "client/mapping.h"

#include "client/changes.h"
#include "client/channels.h"
#include "client/copies.h"
#include "client/maps.h"
#include "client/read.h"
#include "client/report.h"
#include "client/resident.h"
#include "client/revert.h"
#include "client/sharing.h"
#include "client/sqlite.h"
#include "client/writers.h"
#include "shm/blocks.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    /* All of a run's maps together wait for this long, plus a tenth of its time so far. */
    WAIT_ALLOWANCE = 30 * SECOND,
    RATE_KNOWN_AFTER = 500 * MILLISECOND,
    STALL = 3 * SECOND,
    REST_MARGIN = 1200 * MILLISECOND, /* the helper looks at a changing file once a second */
    WAIT_SLICE = 20 * MILLISECOND,
};

void *map_as_it_is(const struct map_call *call, int fd)
{
    void *address = call->make(call, fd);
    if (address == MAP_FAILED || call->flags & MAP_ANONYMOUS || !has_joined())
        return address;
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode) || !attrs.nlink)
        return address;
    if (sqlite_owns_wal_index(attrs.id)) /* whatever that tells of comes by a lock or a read */
        return address;
    bool is_shared = call->flags & MAP_SHARED;
    if (is_shared && is_writer(fd)) /* mprotect may yet make it writable */
        writer_add_for_life(&attrs);

    received_from(fd);
    if (is_shared)
        sharing_mapped(address, fd, &attrs, call->protection & PROT_WRITE);
    return address;
}

/* How much longer the maps of this run may wait. */
static usec_t allowance(usec_t time)
{
    usec_t earned = WAIT_ALLOWANCE + (time - session.run->started) / 10;
    return earned - min_u64(earned, session.run->hints.map_waited);
}

/* Whether the rest, at the rate since `began`, would come within the allowance. */
static bool is_worth_waiting(const struct file *file, usec_t began, uint64_t had, uint64_t present,
                             usec_t time)
{
    usec_t spent = time - began;
    uint64_t got = present - min_u64(present, had);
    uint64_t missing = blocks_in(file->attrs.size) - present;
    if (spent < RATE_KNOWN_AFTER || !got)
        return spent < min_u64(STALL, allowance(time));
    return spent + missing * (spent / got) < allowance(time);
}

static void await_whole(const struct file *file, handle_t name)
{
    uint64_t had = blocks_present(file);
    usec_t began = now();
    usec_t progress = began;
    for (uint64_t present = had;;) {
        uint32_t sequence = waitq_sequence(session.shm, file->id);
        usec_t time = now();
        uint64_t before = present;
        if ((present = blocks_present(file)) != before)
            progress = time;
        /* A signal ends the wait, so that the job can act on Ctrl-C. */
        if (file_state(file) == COPY_WHOLE || file_is_dead(file) ||
            file_flags(file) & FILE_NO_ROOM || time > progress + STALL ||
            !run_has_helper(session.run, time) ||
            !is_worth_waiting(file, began, had, present, time) ||
            !waitq_wait(session.shm, file->id, sequence, WAIT_SLICE))
            break;
    }
    session.run->hints.map_waited += now() - began;
    report("map", ACTION_WAIT, REASON_FIRST_READ, about_name(name), now() - began);
}

bool map_await_copy(const struct file *file, handle_t name)
{
    bool is_asked =
        post_event(&(struct event){.kind = EVENT_MAP, .flags = EVENT_MISS, .name = name}, true);
    if (is_asked)
        await_whole(file, name);
    return is_asked;
}

/* A window on a large file is like a read of that part, and no reason to fetch it all. */
static bool is_window(const struct map_call *call, uint64_t size)
{
    return size > SMALL_FILE && call->length < size / 8;
}

/* Why the inode's copy must not be mapped, or REASON_NONE if it may. `file` is its record. Without
 * that, the answer only spares a wait, and must be asked for again. */
static enum reason why_not_map(struct inode_id id, const struct file *file)
{
    if (session.is_bypassed)
        return REASON_BYPASSED;
    if (file && file_flags(file) & FILE_WATCHED)
        return why_unless_database(id, REASON_WRITTEN);
    if (file ? !file_is_marked(file, MARK_LOCKED) && !file_is_marked(file, MARK_FLOCKED)
             : !mark_is_set(session.shm, id, MARK_LOCKED) &&
                   !mark_is_set(session.shm, id, MARK_FLOCKED))
        return REASON_NONE;
    return why_unless_database(id, REASON_LOCKED);
}

/* The page cache serves a map of a file that has just changed, unless that is too large for it. It
 * is then worth waiting until the file may be copied, but only for as long as one change takes. */
static void await_rest(struct slot *slot, int fd, const struct map_call *call)
{
    struct attrs attrs;
    usec_t began = now();
    if (attrs_of_fd(fd, &attrs) < 0 || is_window(call, attrs.size) ||
        (!attrs_are_old(&attrs) && attrs.size <= session.run->helper.most_warmed) ||
        attrs.size > session.run->stats.cache_size || attrs_age(&attrs) < -(int64_t)SECOND)
        return;
    usec_t left = (usec_t)(attrs_clock_error(&attrs, true) + REST_MARGIN);
    left -= attrs_age(&attrs) > 0 ? min_u64(left - REST_MARGIN, (usec_t)attrs_age(&attrs)) : 0;
    struct attrs seen = attrs;
    while (
        now() < began + min_u64(left, allowance(began)) && attrs_same_version(&attrs, &seen) &&
        !validate_slot(slot, fd, &(struct file){0}) &&
        post_event(&(struct event){EVENT_STAT, EVENT_MISS, slot->name, attrs.size, 0, 0}, true) &&
        waitq_wait(session.shm, slot->name, waitq_sequence(session.shm, slot->name), WAIT_SLICE))
        (void)attrs_of_client(fd, "", AT_EMPTY_PATH, &seen);
    session.run->hints.map_waited += now() - began;
    report("map", ACTION_WAIT, REASON_CHANGED_LATELY, about_fd(fd), now() - began);
}

/* Of the descriptors that are open for writing, only LMDB's are sure to write through no map. */
static bool is_unwritten_lmdb(const struct slot *slot, int fd)
{
    return slot->writing == WRITING_NOT_YET && !(SYS(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC);
}

struct verdict decide_map(struct slot *slot, int fd, const struct map_call *call,
                          struct file *buffer)
{
    if (slot->writing != WRITING_NEVER && call->flags & MAP_SHARED && call->protection & PROT_WRITE)
        return refuse(REASON_WRITABLE_MAP);
    enum reason reason = why_not_map(slot_inode(slot), slot_file(slot, buffer));
    if (reason)
        return refuse(reason);
    if (slot->kind == SLOT_COPY)
        return serve(slot_held_file(slot, buffer));

    if (slot->kind != SLOT_ORIGINAL || !slot->name ||
        (slot->writing != WRITING_NEVER && !is_unwritten_lmdb(slot, fd)))
        return refuse(
            why_not_served(slot, slot->writing == WRITING_NEVER ? REASON_CHANGED : REASON_WRITTEN));
    if (is_resident(slot, (uint64_t)call->offset, call->length))
        return refuse(REASON_IN_MEMORY);
    if (slot->is_changing)
        await_rest(slot, fd, call);
    else
        await_first_binding(slot);
    struct file *file = validate_slot(slot, fd, buffer);
    if (file && file_state(file) != COPY_WHOLE && !(file_flags(file) & FILE_IS_START)) {
        if (is_window(call, file->attrs.size))
            return refuse(REASON_PARTIAL_MAP);
        if (map_await_copy(file, slot->name))
            file = validate_slot(slot, fd, buffer);
    }
    if (!file || !slot_holds_original(slot, fd))
        return refuse(why_not_served(slot, REASON_CHANGED));
    reason = why_not_hand_out(file);
    return reason ? refuse(reason == REASON_FIRST_READ ? REASON_SLOW_MAP : reason) : serve(file);
}

/* Other threads are kept out, so that one which takes a lock finds the map made or refused. */
static void *map_copy(struct slot *slot, struct file *file, int copy, const struct map_call *call)
{
    int saved = errno;
    int fd = (int)(slot - fd_table);
    void *address = MAP_FAILED;
    AUTO_RELEASE bool taken = origin_lock();
    if (!why_not_map(file->attrs.id, file) && maps_note(file, fd, !call->address))
        address = call->make(call, copy);
    if (address != MAP_FAILED)
        fd_table_note_map(slot, address, call->length);
    /* Since the decision, a signal handler may have taken the note away before the map was made. */
    if (address != MAP_FAILED && file_flags(file) & (FILE_WRITTEN | FILE_EVICTED | FILE_WATCHED)) {
        if (maps_note(file, fd, true)) {
            maps_revert(file->attrs.id);
        } else {
            (void)SYS(SYS_munmap, address, call->length);
            address = MAP_FAILED;
        }
    }
    if (address != MAP_FAILED) {
        uint64_t size = file->attrs.size;
        slot->bytes_read += min_u64(call->length, size - min_u64(size, (uint64_t)call->offset));
    }
    errno = saved;
    return address;
}

static void *fail(int status)
{
    errno = -status;
    return MAP_FAILED;
}

static void *map_original(struct slot *slot, int fd, const struct map_call *call,
                          enum reason reason)
{
    struct attrs attrs;
    int status = sqlite_before_map(slot, call->protection & PROT_WRITE);
    if (status < 0)
        return fail(status);
    if (call->flags & MAP_SHARED && (!slot->is_of_sqlite || call->protection & PROT_WRITE))
        will_write_fd(fd);
    usec_t began = now();
    void *address = map_as_it_is(call, fd);
    if (address == MAP_FAILED || attrs_of_fd(fd, &attrs) < 0 || sqlite_owns_wal_index(attrs.id) ||
        (reason == REASON_WRITABLE_MAP && attrs.size <= SMALL_FILE))
        return address; /* those are memory that processes share, and no data */
    COUNT(remote_maps, 1);
    report("map", ACTION_ORIGIN, reason, about_fd(fd), storage_wait(began, 0));
    if (is_resident(slot, (uint64_t)call->offset, call->length))
        return address;
    if (is_window(call, attrs.size))
        read_announce_uncached(slot, (uint64_t)call->offset, call->length);
    else
        (void)post_event(
            &(struct event){.kind = EVENT_MAP, .flags = EVENT_UNSEEN, .name = slot->name}, true);
    return address;
}

void *map_remote(struct slot *slot, int fd, const struct map_call *call)
{
    slot->reopen_stamp = 0;
    int status = keep_current(slot, fd);
    if (status < 0)
        return fail(status);
    struct file buffer;
    struct verdict verdict = decide_map(slot, fd, call, &buffer);
    if (verdict.file) {
        bool is_on_copy = slot->kind == SLOT_COPY;
        AUTO_CLOSE int opened = is_on_copy ? -1 : copy_open(verdict.file, O_RDONLY | O_CLOEXEC);
        int copy = is_on_copy ? fd : opened;
        void *address = copy < 0 ? MAP_FAILED : map_copy(slot, verdict.file, copy, call);
        if (address != MAP_FAILED) {
            COUNT(cached_maps, 1);
            report_served("map", about_fd(fd));
            return address;
        }
        verdict.reason = REASON_CACHE_FAILED; /* on a noexec mount, say: the original decides */
    }
    (void)revert_for(fd, verdict.reason);
    return map_original(slot, fd, call, verdict.reason);
}
