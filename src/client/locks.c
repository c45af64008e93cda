#include "client/locks.h"

#include "client/changes.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/maps.h"
#include "client/report.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "shm/marks.h"
#include "shm/runs.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

/* Reverts the descriptor, and finds out which file it is on. Returns 0 or -ESTALE. */
static int locate(struct lock_call *call, bool takes)
{
    struct attrs attrs;
    if (revert_for(call->fd, REASON_LOCKED) < 0)
        return -ESTALE;
    if (attached() && attrs_of_fd(call->fd, &attrs) == 0 && S_ISREG(attrs.mode)) {
        call->id = attrs.id;
        call->is_remote = device_kind_of(&attrs) != DEVICE_LOCAL;
        call->takes = takes && call->is_remote;
    }
    return 0;
}

/* From here on, closing a descriptor of our own on the original would drop the program's lock. */
static void before_posix_lock(int fd, struct inode_id id)
{
    static _Atomic uint64_t last_prepared; /* any thread stores it, once the work is done */
    struct inode_id other;
    if (frozen_other_id(fd, id, &other)) {
        mark_set(session.shm, session.run_id, other, MARK_LOCKED);
        revert_permanently(other);
    }
    mark_set(session.shm, session.run_id, id, MARK_LOCKED);
    if (last_prepared == hash_inode(id))
        return;
    revert_permanently(id);
    if (!is_vfork_child())
        last_prepared = hash_inode(id);
}

/* A flock or an OFD lock must last as long as any map that was made through the descriptor. */
static void before_descriptor_lock(int fd, struct inode_id id)
{
    struct inode_id other;
    if (frozen_other_id(fd, id, &other)) {
        mark_set(session.shm, session.run_id, other, MARK_FLOCKED);
        maps_revert(other);
    }
    mark_set(session.shm, session.run_id, id, MARK_FLOCKED);
    maps_revert(id);
}

static int offer_to_sqlite(int fd, struct inode_id id, const struct flock *lock)
{
    struct slot *slot = slot_of(fd);
    if (!slot || !same_inode(slot_inode(slot), id) || is_vfork_child())
        return LOCK_PASS;
    if (lock->l_type == F_WRLCK)
        will_write_fd(fd);
    return sqlite_lock(slot, fd, lock);
}

static int pass(struct lock_call *call)
{
    call->began = call->is_remote ? now() : 0;
    return LOCK_PASS;
}

int lock_begin_fcntl(struct lock_call *call, int fd, int command, const struct flock *lock)
{
    *call = (struct lock_call){.fd = fd, .unlocks = !lock || lock->l_type == F_UNLCK};
    if (lock && locate(call, !call->unlocks && command != F_GETLK) < 0)
        return -ESTALE;
    if (!lock || !call->is_remote)
        return pass(call);
    call->is_sqlite = call->takes && sqlite_note_lock(call->id, lock);
    if (command == F_SETLK || command == F_SETLKW) {
        if (call->takes)
            before_posix_lock(fd, call->id);
        int status = offer_to_sqlite(fd, call->id, lock);
        if (status != LOCK_PASS)
            return status;
    } else if (call->takes) {
        before_descriptor_lock(fd, call->id);
    }
    return pass(call);
}

int lock_begin_lockf(struct lock_call *call, int fd, int command)
{
    *call = (struct lock_call){.fd = fd, .unlocks = command == F_ULOCK};
    if (locate(call, command == F_LOCK || command == F_TLOCK) < 0)
        return -ESTALE;
    if (call->takes) {
        before_posix_lock(fd, call->id);
        will_write_fd(fd);
    }
    return pass(call);
}

int lock_begin_flock(struct lock_call *call, int fd, int operation)
{
    *call = (struct lock_call){.fd = fd, .unlocks = operation & LOCK_UN};
    if (locate(call, !call->unlocks) < 0)
        return -ESTALE;
    if (call->takes)
        before_descriptor_lock(fd, call->id);
    return pass(call);
}

int lock_end(const struct lock_call *call, int result)
{
    if (!call->unlocks)
        note_external_input();
    if (!call->is_remote)
        return result;
    report("lock", ACTION_ORIGIN, why_unless_database(call->id, REASON_LOCKED), about_fd(call->fd),
           now() - call->began);
    /* A database is not read from the cache under real locks, so it needs no check. */
    if (result == 0 && call->takes && !call->is_sqlite)
        recheck_fd(call->fd, call->id);
    return result;
}
