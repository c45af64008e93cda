#include "client/fd_table.h"

#include "sys/raw.h"

#include <sys/mman.h>

enum {
    LEAVE_TIMEOUT = SECOND, /* for threads to leave the shared side of the table's lock */
    ORIGIN_LOCK_TIMEOUT = 10 * SECOND,
    LARGEST_PAGE = 64 * KIB,
    ADVICE_WIPE_ON_FORK = 18, /* MADV_WIPEONFORK, from Linux 4.14 on */
};

/* The locks. Any thread writes any field, and all accesses are sequentially consistent. */
struct locks {
    _Atomic int sharers;      /* the threads between fd_table_enter and fd_table_leave */
    atomic_bool is_exclusive; /* a thread holds fd_table_lock, or is waiting for the sharers */
    _Atomic pthread_t origin_holder;
    atomic_bool is_prepared; /* the session's process has used these locks in this very memory */
};

/* "common" puts these after the small variables, which then share one page in each process. */
__attribute__((common)) struct slot fd_table[FD_TABLE_SIZE];
__attribute__((common)) struct held_files held_by_descriptor;
__attribute__((common, aligned(8))) char fd_table_lock_pages[2 * LARGEST_PAGE];

_Atomic int fd_table_end;
atomic_bool fd_table_overflowed;

static _Atomic uint32_t last_group;

/* The child of a fork inherits the locks that other threads hold, but not those threads. A raw
 * clone runs no code of ours that could free the locks. So they lie in pages of their own, which
 * the kernel fills with zeros in any child that has memory of its own. */
static struct locks *lock_page(void)
{
    return (void *)(fd_table_lock_pages + -(uintptr_t)fd_table_lock_pages % LARGEST_PAGE);
}

static struct locks *prepared_locks(void)
{
    struct locks *locks = lock_page();
    if (!locks->is_prepared && !is_vfork_child()) {
        (void)SYS(SYS_madvise, locks, LARGEST_PAGE, ADVICE_WIPE_ON_FORK);
        locks->is_prepared = true;
    }
    return locks;
}

#define FILL(field, value) atomic_store_explicit(&slot->field, value, memory_order_release)

static struct slot *fill(int fd, const struct description *description, uint32_t group,
                         uint32_t first_move)
{
    if (fd >= FD_TABLE_SIZE) {
        fd_table_overflowed = true;
        return NULL;
    }
    for (int end = fd_table_end;
         end <= fd && !atomic_compare_exchange_weak(&fd_table_end, &end, fd + 1);)
        continue;
    struct slot *slot = &fd_table[fd];
    FILL(writing, description->writing);
    FILL(refusal, description->refusal);
    FILL(residence, RESIDENCE_NONE);
    FILL(name, description->name);
    FILL(file, description->file);
    FILL(dev, description->id.dev);
    FILL(ino, description->id.ino);
    FILL(group, group);
    FILL(first_move, first_move);
    FILL(reopen_stamp, 0);
    FILL(twin, 0);
    FILL(opened_by, NULL);
    FILL(stream, NULL);
    FILL(next_offset, UINT64_MAX);
    FILL(streak, 0);
    FILL(bytes_read, 0);
    FILL(passing, 0);
    FILL(draft_size, 0);
    FILL(retry_after, 0);
    FILL(client_agreed, 0);
    FILL(maps_start, 0);
    FILL(maps_end, 0);
    FILL(lacks_spare_fd, false);
    FILL(was_left_unbound, false);
    FILL(is_changing, description->is_changing);
    FILL(is_of_sqlite, false);
    FILL(is_from_store, false);
    FILL(is_outdated, false);
    FILL(was_copy, description->kind == SLOT_COPY);
    slot->kind = description->kind;
    return slot;
}

struct slot *fd_table_add(int fd, const struct description *description)
{
    return fill(fd, description, ++last_group, session.shm->moves_made);
}

struct slot *fd_table_duplicate(const struct slot *from, int to)
{
    struct description same = {from->kind,       from->writing, from->name,       from->file,
                               slot_inode(from), from->refusal, from->is_changing};
    if (same.kind == SLOT_COPY && to < FD_TABLE_SIZE) {
        if (!held_reserve(&held_by_descriptor, (uint32_t)to, true))
            return NULL;
        held_copy(&held_by_descriptor, (uint32_t)(from - fd_table), &held_by_descriptor,
                  (uint32_t)to);
    }
    struct slot *twin = fill(to, &same, from->group, from->first_move);
    if (twin) {
        twin->residence = from->residence;
        twin->maps_start = from->maps_start;
        twin->maps_end = from->maps_end;
    }
    return twin;
}

void fd_table_note_map(const struct slot *through, const void *address, size_t length)
{
    uint64_t start = (uintptr_t)address;
    for (struct slot *slot = fd_table; slot < fd_table + fd_table_end; slot++) {
        if (slot->kind != SLOT_EMPTY && slot->group == through->group) {
            slot->maps_start = slot->maps_end ? min_u64(slot->maps_start, start) : start;
            atomic_raise(&slot->maps_end, start + length);
        }
    }
}

void fd_table_remove(struct slot *slot)
{
    if (!is_vfork_child())
        slot->kind = SLOT_EMPTY;
}

bool slot_holds_original(struct slot *slot, int fd)
{
    struct attrs attrs;
    if (attrs_of_fd(fd, &attrs) == 0 && same_inode(attrs.id, slot_inode(slot)))
        return true;
    fd_table_remove(slot);
    return false;
}

void announce_stream(int fd)
{
    struct event event = {EVENT_STREAM, 0, fd_table[fd].name, (uint64_t)session.pid,
                          (uint32_t)fd, 0};
    (void)post_event(&event, false);
}

void fd_table_enter(void)
{
    struct locks *locks = prepared_locks();
    for (locks->sharers++; locks->is_exclusive; locks->sharers++) {
        locks->sharers--;
        while (locks->is_exclusive)
            sleep_briefly();
    }
}

void fd_table_leave(void)
{
    lock_page()->sharers--;
}

long fd_table_seek(int fd, long offset, int whence)
{
    fd_table_enter();
    long result = SYS(SYS_lseek, fd, offset, whence);
    fd_table_leave();
    return result;
}

uint64_t fd_table_lock(void)
{
    struct locks *locks = prepared_locks();
    uint64_t signals = sys_set_signal_mask(UINT64_MAX);
    while (atomic_exchange(&locks->is_exclusive, true))
        sleep_briefly();
    for (usec_t deadline = now() + LEAVE_TIMEOUT; locks->sharers > 0 && now() < deadline;)
        sleep_briefly();
    return signals;
}

void fd_table_unlock(uint64_t signals)
{
    lock_page()->is_exclusive = false;
    (void)sys_set_signal_mask(signals);
}

bool origin_lock(void)
{
    struct locks *locks = prepared_locks();
    pthread_t self = pthread_self();
    pthread_t holder = locks->origin_holder;
    if (holder == self)
        return false;
    /* A holder that keeps it for too long may have been cancelled, and loses it. */
    for (usec_t deadline = now() + ORIGIN_LOCK_TIMEOUT;;) {
        pthread_t found = now() < deadline ? 0 : holder;
        if (atomic_compare_exchange_strong(&locks->origin_holder, &found, self))
            return true;
        if (found != holder)
            deadline = now() + ORIGIN_LOCK_TIMEOUT;
        holder = found;
        sleep_briefly();
    }
}

void origin_unlock(const bool *taken)
{
    pthread_t self = pthread_self();
    if (*taken)
        (void)atomic_compare_exchange_strong(&lock_page()->origin_holder, &self, 0);
}

/* A process that is not the session's shares its parent's memory, unless the locks were wiped. */
bool fd_table_is_unshared(void)
{
    return (!is_vfork_child() || !lock_page()->is_prepared) && is_only_thread();
}

/* For kernels that do not wipe the pages. Reading first spares most children a page. */
void fd_table_forked(void)
{
    struct locks *locks = lock_page();
    if (locks->sharers || locks->is_exclusive || locks->origin_holder)
        *locks = (struct locks){0};
}
