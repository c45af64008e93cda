/* Locks go to the original, and taking or testing one is news: it tells the job what the last
 * holder has done. */
#include "client/changes.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/maps.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "preload/calls.h"
#include "preload/wrap.h"
#include "shm/marks.h"
#include "shm/runs.h"

#include <sys/file.h>
#include <unistd.h>

enum place { LOCAL, REMOTE, LOST };

/* Finds the file that `fd` is on, which goes back if it is on a copy. One that cannot is lost: a
 * lock on the copy would keep nobody out. */
static enum place locate(int fd, struct inode_id *id)
{
    struct attrs attrs;
    if (revert_to_origin(fd) < 0)
        return LOST;
    if (!attached() || attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode))
        return LOCAL;
    *id = attrs.id;
    return run_device_kind(session.run, id->dev) == DEVICE_LOCAL ? LOCAL : REMOTE;
}

/* From here on, closing a descriptor of our own on the original would drop the program's lock. */
static void before_posix_lock(int fd, struct inode_id id)
{
    static _Atomic uint64_t last_prepared;
    struct inode_id other;
    if (frozen_other_id(fd, id, &other)) {
        mark_set(session.shm, session.run_id, other, MARK_LOCKED);
        revert_for_good(other);
    }
    mark_set(session.shm, session.run_id, id, MARK_LOCKED);
    if (last_prepared == hash_inode(id))
        return;
    revert_for_good(id);
    if (!is_vfork_child())
        last_prepared = hash_inode(id);
}

/* A flock or an OFD lock lasts while any map that was made through the descriptor does. */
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

static int after_any_lock(int status, bool unlocks)
{
    if (!unlocks)
        note_external_input();
    return status;
}

static int after_lock(int status, int fd, struct inode_id id, uint64_t began, bool recheck)
{
    COUNT(waited, now() - began);
    if (status == 0 && recheck)
        recheck_fd(fd, id);
    return status;
}

static int offer_to_sqlite(int fd, struct inode_id id, const struct flock *lock)
{
    struct slot *slot = slot_of(fd);
    if (!slot || !same_inode(slot_inode(slot), id) || is_vfork_child())
        return SQLITE_PASS;
    if (lock->l_type == F_WRLCK && slot->writing == WRITING_NOT_YET)
        will_write_slot(slot);
    return sqlite_lock(slot, fd, lock);
}

int call_lock(int fd, int command, void *argument, int (*pass)(int, int, void *))
{
    const struct flock *lock = argument;
    struct inode_id id;
    enum place place = lock ? locate(fd, &id) : LOCAL;
    if (place == LOST)
        return (int)with_errno(-ESTALE);
    bool unlocks = !lock || lock->l_type == F_UNLCK;
    if (place == LOCAL)
        return after_any_lock(pass(fd, command, argument), unlocks);
    bool takes = !unlocks && command != F_GETLK;
    bool database = takes && is_database_lock(lock);
    if (database)
        mark_set(session.shm, session.run_id, id, MARK_DATABASE);
    if (command == F_SETLK || command == F_SETLKW) {
        if (takes)
            before_posix_lock(fd, id);
        int status = offer_to_sqlite(fd, id, lock);
        if (status != SQLITE_PASS)
            return (int)with_errno(status);
    } else if (takes) {
        before_descriptor_lock(fd, id);
    }
    uint64_t began = now();
    /* A database is not read from the cache under real locks, so it needs no check. */
    return after_lock(after_any_lock(pass(fd, command, argument), unlocks), fd, id, began,
                      takes && !database);
}

WRAPPER(int, lockf, int fd, int command, off_t length)
{
    struct inode_id id;
    enum place place = locate(fd, &id);
    if (place == LOST)
        return (int)with_errno(-ESTALE);
    bool takes = place == REMOTE && (command == F_LOCK || command == F_TLOCK);
    if (takes) {
        before_posix_lock(fd, id);
        will_write_fd(fd);
    }
    uint64_t began = place == REMOTE ? now() : 0;
    int status = after_any_lock(NEXT(lockf)(fd, command, length), command == F_ULOCK);
    return place == REMOTE ? after_lock(status, fd, id, began, takes) : status;
}
ALIAS(lockf64, lockf);

WRAPPER(int, flock, int fd, int operation)
{
    struct inode_id id;
    enum place place = locate(fd, &id);
    if (place == LOST)
        return (int)with_errno(-ESTALE);
    bool takes = place == REMOTE && !(operation & LOCK_UN);
    if (takes)
        before_descriptor_lock(fd, id);
    uint64_t began = place == REMOTE ? now() : 0;
    int status = after_any_lock(NEXT(flock)(fd, operation), operation & LOCK_UN);
    return place == REMOTE ? after_lock(status, fd, id, began, takes) : status;
}
