#include "client/sqlite.h"

#include "client/copies.h"
#include "client/validate.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>

enum { MAX_HOLDS = 64, SQLITE_PAGE_MIN = 512 };

enum hold_state { HOLD_FREE, HOLD_TAKEN, HOLD_LOCAL, HOLD_REAL };

/* The locks of this process on one inode. Local or real is chosen when the first is taken. */
struct hold {
    _Atomic enum hold_state state;
    _Atomic uint64_t dev, ino;
    _Atomic uint32_t file, name;
    _Atomic pthread_t thread; /* that began it */
    _Atomic int copy; /* open to the end, so that the snapshot outlives an eviction; or -1 */
};

static struct hold holds[MAX_HOLDS];
static _Atomic int holds_in_use;
static atomic_bool given_up;

bool is_database(int fd, const struct attrs *attrs)
{
    char head[sizeof SQLITE_MAGIC] = {0};
    return attrs->size % SQLITE_PAGE_MIN == 0 &&
           SYS(SYS_pread64, fd, head, sizeof head, 0) == (long)sizeof head &&
           memcmp(head, SQLITE_MAGIC, sizeof head) == 0;
}

static struct hold *hold_on(struct inode_id id)
{
    for (struct hold *hold = holds; holds_in_use && hold < holds + MAX_HOLDS; hold++)
        if (hold->state >= HOLD_LOCAL && hold->ino == id.ino && hold->dev == id.dev)
            return hold;
    return NULL;
}

static struct hold *hold_take(const struct slot *slot)
{
    for (struct hold *hold = holds; hold < holds + MAX_HOLDS; hold++) {
        enum hold_state free_state = HOLD_FREE;
        if (atomic_compare_exchange_strong(&hold->state, &free_state, HOLD_TAKEN)) {
            hold->dev = slot->dev;
            hold->ino = slot->ino;
            hold->name = slot->name;
            hold->thread = pthread_self();
            hold->copy = -1;
            holds_in_use++;
            return hold;
        }
    }
    given_up = true; /* real locks that we do not know of could be released locally, and leak */
    return NULL;
}

static void hold_release(struct hold *hold)
{
    int copy = atomic_exchange(&hold->copy, -1);
    if (copy >= 0 && copy_is_at(file_at(session.shm, hold->file), copy))
        sys_close(copy);
    if (atomic_exchange(&hold->state, HOLD_FREE) != HOLD_FREE)
        holds_in_use--;
}

static bool is_lock(const struct flock *lock, int type, off_t start, off_t length)
{
    return lock->l_type == type && lock->l_whence == SEEK_SET && lock->l_start == start &&
           lock->l_len == length;
}

static bool set_lock(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return SYS(SYS_fcntl, fd, F_SETLK, &lock) == 0;
}

static bool begin_locally(struct hold *hold, struct slot *slot, int fd)
{
    bool has_asked = false;
    struct file *file =
        given_up || fd_table_overflowed ? NULL : validate_slot_anew(slot, fd, &has_asked);
    if (!file || file->state != COPY_WHOLE || !(file->flags & FILE_COMMITTED))
        return false;
    if (has_asked && !file_has_all_commits(file, fd)) {
        file_kill(session.shm, file);
        return false;
    }
    hold->file = file_id(session.shm, file);
    hold->copy = copy_open(file, O_RDONLY | O_CLOEXEC);
    return hold->copy >= 0;
}

/* Takes the shared lock that the transaction believes it has, if the file has not moved on. */
static int make_real(struct hold *hold, int fd)
{
    struct file *file = file_at(session.shm, hold->file);
    struct attrs seen;
    if (set_lock(fd, F_RDLCK, SQLITE_PENDING, 1) &&
        set_lock(fd, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) &&
        set_lock(fd, F_UNLCK, SQLITE_PENDING, 1) &&
        attrs_get(fd, "", AT_EMPTY_PATH | STATX_FORCE, &seen) == 0) {
        if (attrs_same_version(&seen, &file->attrs) && file_has_all_commits(file, fd)) {
            hold->state = HOLD_REAL;
            return 0;
        }
        file_kill(session.shm, file);
    }
    (void)set_lock(fd, F_UNLCK, 0, 0);
    return -EAGAIN;
}

static int first_lock(struct slot *slot, int fd, const struct flock *lock)
{
    struct hold *hold = hold_take(slot);
    bool begins = is_lock(lock, F_RDLCK, SQLITE_PENDING, 1);
    bool local = hold && begins && begin_locally(hold, slot, fd);
    if (hold)
        hold->state = local ? HOLD_LOCAL : HOLD_REAL;
    if (begins && !local && slot->writing != WRITING_MAYBE)
        (void)post_event(
            &(struct event){.kind = EVENT_QUERY, .flags = EVENT_MISS, .name = slot->name}, true);
    return local ? 0 : SQLITE_PASS;
}

int sqlite_lock(struct slot *slot, int fd, const struct flock *lock)
{
    struct hold *hold = hold_on(slot_inode(slot));
    if (!hold)
        return lock->l_type == F_UNLCK ? SQLITE_PASS : first_lock(slot, fd, lock);
    bool local = hold->state == HOLD_LOCAL;
    if (is_lock(lock, F_UNLCK, 0, 0)) {
        hold_release(hold);
        return local ? 0 : SQLITE_PASS;
    }
    if (!local)
        return SQLITE_PASS;
    if (is_lock(lock, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) ||
        is_lock(lock, F_UNLCK, SQLITE_PENDING, 1))
        return 0;
    int status = make_real(hold, fd);
    return status < 0 ? status : SQLITE_PASS;
}

struct file *sqlite_read_file(const struct slot *slot)
{
    const struct hold *hold = hold_on(slot_inode(slot));
    return hold && hold->state == HOLD_LOCAL ? file_at(session.shm, hold->file) : NULL;
}

long sqlite_read(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset)
{
    struct hold *hold = hold_on(slot_inode(slot));
    if (hold && hold->state == HOLD_LOCAL && slot_holds_original(slot, fd)) {
        struct file *file = file_at(session.shm, hold->file);
        int copy = hold->copy;
        long got = SYS(SYS_pread64, copy, buffer, size, offset);
        if (got == -EFAULT)
            return got;
        if (got >= 0 && copy_is_at(file, copy)) {
            COUNT(cached_bytes, (uint64_t)got);
            return got;
        }
        file_kill(session.shm, file);
        if (make_real(hold, fd) < 0)
            return -EIO;
    }
    return SYS(SYS_pread64, fd, buffer, size, offset);
}

static bool is_side_file(const char *path, const char *database)
{
    size_t length = strlen(database);
    return strncmp(path, database, length) == 0 &&
           (strcmp(path + length, "-journal") == 0 || strcmp(path + length, "-wal") == 0);
}

bool sqlite_hides_path(const char *path)
{
    for (struct hold *hold = holds; holds_in_use && path && hold < holds + MAX_HOLDS; hold++)
        if (hold->state == HOLD_LOCAL && is_side_file(path, name_path(session.shm, hold->name)))
            return true;
    return false;
}

int sqlite_give_up(struct slot *slot, int fd)
{
    given_up = true;
    struct hold *hold = hold_on(slot_inode(slot));
    return hold && hold->state == HOLD_LOCAL ? make_real(hold, fd) : 0;
}

void sqlite_lock_all(void)
{
    for (int fd = 0; holds_in_use && fd < fd_table_end; fd++) {
        struct slot *slot = slot_of(fd);
        struct hold *hold = slot && slot->kind == SLOT_ORIGINAL ? hold_on(slot_inode(slot)) : NULL;
        if (hold && hold->state == HOLD_LOCAL && hold->thread == pthread_self() &&
            slot_holds_original(slot, fd))
            (void)make_real(hold, fd);
    }
}

void sqlite_closed(struct inode_id id)
{
    struct hold *hold = hold_on(id);
    if (hold)
        hold_release(hold);
}

void sqlite_forked(void)
{
    for (struct hold *hold = holds; holds_in_use && hold < holds + MAX_HOLDS; hold++)
        if (hold->state != HOLD_FREE)
            hold_release(hold);
}
