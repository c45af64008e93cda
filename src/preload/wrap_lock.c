/* Locks go to the original, and taking one forces a recheck. */
#include "board/marks.h"
#include "board/runs.h"
#include "preload/calls.h"
#include "preload/changes.h"
#include "preload/goback.h"
#include "preload/remap.h"
#include "preload/snapshot.h"
#include "preload/trust.h"
#include "preload/wrap.h"

#include <sys/file.h>
#include <unistd.h>

enum place { LOCAL, REMOTE, LOST };

/* Finds the file that `fd` is on, which goes back if it is on a copy. One that cannot is lost: a
 * lock on the copy would keep nobody out. */
static enum place locate(int fd, struct inode_id *id)
{
    struct attrs attrs;
    if (go_back(fd) < 0)
        return LOST;
    if (!attached() || attrs_of_fd(fd, &attrs) < 0 || !S_ISREG(attrs.mode))
        return LOCAL;
    *id = attrs.id;
    return run_device_kind(session.run, id->dev) == DEVICE_LOCAL ? LOCAL : REMOTE;
}

/* From here on, closing a descriptor of our own on the original would drop the program's lock. */
static void before_posix_lock(struct inode_id id)
{
    mark_set(session.board, session.ticket, id, MARK_LOCKED);
    go_back_inode(id);
    remap_inode(id);
}

static int after_lock(int status, int fd, struct inode_id id, uint64_t began, bool recheck)
{
    TALLY(waited, now() - began);
    if (status == 0 && recheck)
        recheck_fd(fd, id);
    return status;
}

static int offer_to_snapshot(int fd, struct inode_id id, const struct flock *lock)
{
    struct slot *slot = slot_of(fd);
    if (!slot || !same_inode(slot_inode(slot), id) || is_guest())
        return SNAPSHOT_PASS;
    if (lock->l_type == F_WRLCK && slot->writing == WRITING_NOT_YET)
        will_write_slot(slot);
    return snapshot_lock(slot, fd, lock);
}

int call_lock(int fd, int command, void *argument, int (*pass)(int, int, void *))
{
    const struct flock *lock = argument;
    struct inode_id id;
    enum place place = lock ? locate(fd, &id) : LOCAL;
    if (place != REMOTE)
        return place == LOST ? (int)with_errno(-ESTALE) : pass(fd, command, argument);
    bool takes = lock->l_type != F_UNLCK && command != F_GETLK;
    bool database = takes && is_database_lock(lock);
    if (database)
        mark_set(session.board, session.ticket, id, MARK_DATABASE);
    if (command == F_SETLK || command == F_SETLKW) {
        if (takes)
            before_posix_lock(id);
        int status = offer_to_snapshot(fd, id, lock);
        if (status != SNAPSHOT_PASS)
            return (int)with_errno(status);
    }
    uint64_t began = now();
    /* A database is not read from the cache under real locks, so it needs no check. */
    return after_lock(pass(fd, command, argument), fd, id, began, takes && !database);
}

WRAPPER(int, lockf, int fd, int command, off_t length)
{
    struct inode_id id;
    enum place place = locate(fd, &id);
    if (place != REMOTE)
        return place == LOST ? (int)with_errno(-ESTALE) : NEXT(lockf)(fd, command, length);
    bool takes = command == F_LOCK || command == F_TLOCK;
    if (takes) {
        before_posix_lock(id);
        will_write_fd(fd);
    }
    uint64_t began = now();
    return after_lock(NEXT(lockf)(fd, command, length), fd, id, began, takes);
}
ALIAS(lockf64, lockf);

WRAPPER(int, flock, int fd, int operation)
{
    struct inode_id id;
    enum place place = locate(fd, &id);
    if (place != REMOTE)
        return place == LOST ? (int)with_errno(-ESTALE) : NEXT(flock)(fd, operation);
    uint64_t began = now();
    return after_lock(NEXT(flock)(fd, operation), fd, id, began, !(operation & LOCK_UN));
}
