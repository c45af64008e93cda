#include "client/locks.h"

#include "client/announcements.h"
#include "client/changes.h"
#include "client/external.h"
#include "client/frozen.h"
#include "client/maps.h"
#include "client/report.h"
#include "client/revert.h"
#include "client/sqlite.h"
#include "client/validate.h"
#include "shm/marks.h"
#include "shm/proxies.h"
#include "shm/runs.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

/* Reverts the descriptor, and finds out which file it is on. Returns 0 or -ESTALE. */
static int locate(struct lock_call *call, bool takes)
{
    struct attrs *attrs = &call->attrs;
    if (revert_for(call->fd, REASON_LOCKED) < 0)
        return -ESTALE;
    if (attached() && attrs_of_fd(call->fd, attrs) == 0 && S_ISREG(attrs->mode)) {
        call->is_remote = device_kind_of(attrs) != DEVICE_LOCAL;
        call->takes = takes && call->is_remote;
    }
    return 0;
}

/* A mark that has overflowed goes by the ctime, so it would not cover a record of an older version.
 */
static void mark_locked(const struct lock_call *call, struct inode_id id, enum mark mark)
{
    mark_set(session.shm, session.run_id, &(struct attrs){.id = id, .ctime = call->attrs.ctime},
             mark);
    struct file file;
    for (uint32_t cursor = 0;
         session.shm->marks_have_overflowed && file_next_of_inode(session.shm, id, &cursor, &file);)
        if (!file_is_marked(&file, mark))
            file_kill(&file);
}

/* From here on, closing a descriptor of our own on the original would drop the program's lock. */
static void before_posix_lock(const struct lock_call *call)
{
    static _Atomic uint64_t last_prepared; /* any thread stores it, once the work is done */
    struct inode_id id = call->attrs.id, other;
    if (frozen_other_id(call->fd, id, &other)) {
        mark_locked(call, other, MARK_LOCKED);
        revert_permanently(other);
    }
    mark_locked(call, id, MARK_LOCKED);
    if (last_prepared == hash_inode(id))
        return;
    revert_permanently(id);
    if (!is_vfork_child())
        last_prepared = hash_inode(id);
}

/* A flock or an OFD lock must last as long as any map that was made through the descriptor. */
static void before_descriptor_lock(const struct lock_call *call)
{
    struct inode_id id = call->attrs.id, other;
    if (frozen_other_id(call->fd, id, &other)) {
        mark_locked(call, other, MARK_FLOCKED);
        maps_revert(other);
    }
    mark_locked(call, id, MARK_FLOCKED);
    maps_revert(id);
}

static int offer_to_sqlite(int fd, struct inode_id id, const struct flock *lock)
{
    struct slot *slot = slot_of(fd);
    if (slot && same_inode(slot_inode(slot), id) && !is_vfork_child())
        return sqlite_lock(slot, fd, lock);
    if (lock->l_type == F_WRLCK)
        announce_to_proxies();
    return LOCK_PASS;
}

static int pass(struct lock_call *call)
{
    call->began = call->is_remote ? now() : 0;
    return LOCK_PASS;
}

static int announce_record_lock(int fd, int command, const struct flock *lock)
{
    bool is_whole = (command == F_SETLK || command == F_SETLKW) && lock->l_whence == SEEK_SET &&
                    !lock->l_start && !lock->l_len && lock->l_type != F_RDLCK;
    bool is_test = command == F_GETLK || command == OFD_GETLK;
    if (!is_test && !sqlite_owns_lock(lock) && !sqlite_owns_index_lock(lock))
        announce_own_lock(fd, lock->l_type != F_UNLCK);
    return announce_lock(fd,
                         lock->l_type == F_UNLCK              ? LOCK_RELEASES
                         : is_test || lock->l_type == F_RDLCK ? LOCK_LOOKS
                                                              : LOCK_EXCLUDES,
                         is_whole);
}

int lock_begin_fcntl(struct lock_call *call, int fd, int command, struct flock *lock)
{
    *call = (struct lock_call){.fd = fd, .unlocks = !lock || lock->l_type == F_UNLCK};
    int early = lock ? announce_record_lock(fd, command, lock) : 0;
    if (early)
        return early == LOCK_IS_LOCAL ? 0 : early;
    if (lock && locate(call, !call->unlocks && command != F_GETLK) < 0)
        return -ESTALE;
    if (!lock || !call->is_remote)
        return pass(call);
    if (command == F_GETLK && sqlite_answers_test(call->attrs.id, lock))
        return 0;
    call->is_sqlite = call->takes && sqlite_owns_lock(lock);
    if (call->is_sqlite)
        mark_locked(call, call->attrs.id, MARK_DATABASE);
    if (command == F_SETLK || command == F_SETLKW) {
        if (call->takes)
            before_posix_lock(call);
        int status = offer_to_sqlite(fd, call->attrs.id, lock);
        if (status != LOCK_PASS)
            return status;
        call->posix_lock = lock;
    } else if (call->takes) {
        before_descriptor_lock(call);
        if (lock->l_type == F_WRLCK)
            proxies_recall_database(session.shm, call->attrs.id);
    }
    return pass(call);
}

int lock_begin_lockf(struct lock_call *call, int fd, int command)
{
    *call = (struct lock_call){.fd = fd, .unlocks = command == F_ULOCK};
    announce_own_lock(fd, !call->unlocks);
    int early = announce_lock(fd,
                              call->unlocks       ? LOCK_RELEASES
                              : command == F_TEST ? LOCK_LOOKS
                                                  : LOCK_EXCLUDES,
                              false);
    if (early)
        return early;
    if (locate(call, command == F_LOCK || command == F_TLOCK) < 0)
        return -ESTALE;
    if (call->takes) {
        before_posix_lock(call);
        will_write_fd(fd);
        proxies_recall_database(session.shm, call->attrs.id);
    }
    return pass(call);
}

int lock_begin_flock(struct lock_call *call, int fd, int operation)
{
    *call = (struct lock_call){.fd = fd, .unlocks = operation & LOCK_UN};
    announce_own_lock(fd, !call->unlocks);
    int early = announce_lock(fd,
                              call->unlocks         ? LOCK_RELEASES
                              : operation & LOCK_EX ? LOCK_EXCLUDES
                                                    : LOCK_LOOKS,
                              false);
    if (early)
        return early;
    if (locate(call, !call->unlocks) < 0)
        return -ESTALE;
    if (call->takes)
        before_descriptor_lock(call);
    if (call->takes && operation & LOCK_EX) /* which NFS turns into a POSIX lock */
        proxies_recall_database(session.shm, call->attrs.id);
    return pass(call);
}

/* A database that could be queried from its copy takes real locks until that copy is whole. */
static enum reason why_real(const struct lock_call *call)
{
    const struct slot *slot = slot_of(call->fd);
    enum reason reason = why_unless_database(call->attrs.id, REASON_LOCKED);
    return slot && reason == REASON_LIVE_DATABASE ? why_not_served(slot, reason) : reason;
}

int lock_end(const struct lock_call *call, int result)
{
    note_contact();
    if (!call->unlocks)
        note_external_input();
    if (!call->is_remote)
        return result;
    report("lock", ACTION_ORIGIN, why_real(call), about_fd(call->fd), now() - call->began);
    if (result == 0 && call->posix_lock)
        sqlite_locked(call->attrs.id, call->posix_lock, now() - call->began);
    /* A database is checked only if the cache has some of what is then read (sqlite_may_serve). */
    if (result == 0 && call->takes && !call->is_sqlite)
        recheck_fd(call->fd, call->attrs.id);
    return result;
}
