#include "client/fd_table.h"

#include "sys/raw.h"

#include <signal.h>

enum { PATIENCE = SECOND, TURN_PATIENCE = 10 * SECOND };

/* "common" puts it after the small variables, which then share a page that each process touches. */
__attribute__((common)) struct slot fd_table[FD_TABLE_SIZE];
_Atomic int fd_table_end;
atomic_bool fd_table_overflowed;

static _Atomic uint32_t last_group;
static _Atomic int inside;
static atomic_bool locked;
static _Atomic pthread_t turn;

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
    slot->writing = description->writing;
    slot->name = description->name;
    slot->file = description->file;
    slot->dev = description->id.dev;
    slot->ino = description->id.ino;
    slot->group = group;
    slot->first_move = first_move;
    slot->stream = NULL;
    slot->next_offset = UINT64_MAX;
    slot->streak = 0;
    slot->bytes_read = 0;
    slot->impatient_until = 0;
    slot->client_agreed = 0;
    slot->maps_start = slot->maps_end = 0;
    slot->lacks_room = false;
    slot->was_left_unbound = false;
    slot->kind = description->kind;
    return slot;
}

struct slot *fd_table_add(int fd, const struct description *description)
{
    return fill(fd, description, ++last_group, session.shm->moves_made);
}

void fd_table_duplicate(const struct slot *from, int to)
{
    struct description same = {from->kind, from->writing, from->name, from->file, slot_inode(from)};
    struct slot *twin = fill(to, &same, from->group, from->first_move);
    if (twin) {
        twin->maps_start = from->maps_start;
        twin->maps_end = from->maps_end;
    }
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

void fd_table_enter(void)
{
    for (inside++; locked; inside++) {
        inside--;
        while (locked)
            nap();
    }
}

void fd_table_leave(void)
{
    inside--;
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
    uint64_t all = UINT64_MAX;
    uint64_t signals = 0;
    (void)SYS(SYS_rt_sigprocmask, SIG_SETMASK, &all, &signals, sizeof all);
    while (atomic_exchange(&locked, true))
        nap();
    for (uint64_t deadline = now() + PATIENCE; inside > 0 && now() < deadline;)
        nap();
    return signals;
}

void fd_table_unlock(uint64_t signals)
{
    locked = false;
    (void)SYS(SYS_rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof signals);
}

bool turn_take(void)
{
    pthread_t self = pthread_self();
    pthread_t holder = turn;
    if (holder == self)
        return false;
    /* A holder that keeps it for too long may have been cancelled, and loses it. */
    for (uint64_t deadline = now() + TURN_PATIENCE;;) {
        pthread_t found = now() < deadline ? 0 : holder;
        if (atomic_compare_exchange_strong(&turn, &found, self))
            return true;
        if (found != holder)
            deadline = now() + TURN_PATIENCE;
        holder = found;
        nap();
    }
}

void turn_end(bool taken)
{
    pthread_t self = pthread_self();
    if (taken)
        (void)atomic_compare_exchange_strong(&turn, &self, 0);
}

void fd_table_forked(void)
{
    turn = 0;
    inside = 0;
    locked = false;
}
