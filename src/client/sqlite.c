#include "client/sqlite.h"

#include "client/changes.h"
#include "client/copies.h"
#include "client/locks.h"
#include "client/report.h"
#include "client/validate.h"
#include "shm/marks.h"
#include "sys/raw.h"
#include "sys/sqlite_format.h"

#include <errno.h>
#include <string.h>

enum { MAX_TRANSACTIONS = 64 };

enum transaction_state {
    TRANSACTION_FREE,
    TRANSACTION_STARTING,
    TRANSACTION_LOCAL, /* its locks were granted here */
    TRANSACTION_REAL,  /* they are on the original */
};

/* The POSIX locks of this process on one inode, from the first lock until all are released.
 *
 * A thread claims an entry by moving its state from FREE to STARTING, fills it in, and publishes it
 * by storing LOCAL or REAL. From then on any thread may change it: SQLite holds a mutex for the
 * inode around its lock calls. All accesses are sequentially consistent. */
struct transaction {
    _Atomic enum transaction_state state;
    _Atomic uint64_t dev, ino;
    _Atomic uint32_t commits;   /* of the version that a local one reads */
    _Atomic uint64_t path_hash; /* of the name that it was opened by */
    _Atomic pthread_t thread;   /* the one that began it */
    _Atomic int copy;           /* kept open to the end, so that it outlives an eviction; or -1 */
};

static struct transaction transactions[MAX_TRANSACTIONS];
static const struct transaction *const table_end = transactions + MAX_TRANSACTIONS;
__attribute__((common)) struct held_files held_by_transaction;
static _Atomic int transaction_count;
static atomic_bool is_disabled; /* no more transactions are local; any thread sets it, for good */

bool sqlite_has_opened(int fd, int flags, const struct attrs *attrs)
{
    return (flags & (O_ACCMODE | O_TRUNC | O_APPEND | O_CLOEXEC)) == (O_RDWR | O_CLOEXEC) &&
           fd < FD_TABLE_SIZE && sqlite_is_database(fd, attrs->size);
}

bool sqlite_owns_lock(const struct flock *lock)
{
    return lock->l_whence == SEEK_SET && lock->l_start >= SQLITE_PENDING && lock->l_len > 0 &&
           lock->l_start < SQLITE_SHARED + SQLITE_SHARED_LENGTH;
}

static struct transaction *transaction_on(struct inode_id id)
{
    for (struct transaction *txn = transactions; transaction_count && txn < table_end; txn++)
        if (txn->state >= TRANSACTION_LOCAL && txn->ino == id.ino && txn->dev == id.dev)
            return txn;
    return NULL;
}

static struct transaction *local_transaction(const struct slot *slot)
{
    struct transaction *txn = transaction_on(slot_inode(slot));
    return txn && txn->state == TRANSACTION_LOCAL ? txn : NULL;
}

static struct transaction *transaction_claim(const struct slot *slot)
{
    for (struct transaction *txn = transactions; txn < table_end; txn++) {
        enum transaction_state free_state = TRANSACTION_FREE;
        if (atomic_compare_exchange_strong(&txn->state, &free_state, TRANSACTION_STARTING)) {
            txn->dev = slot->dev;
            txn->ino = slot->ino;
            txn->thread = pthread_self();
            txn->copy = -1;
            transaction_count++;
            return txn;
        }
    }
    is_disabled = true; /* real locks that we do not know of could be released locally, and leak */
    return NULL;
}

static struct file *file_of(const struct transaction *txn, struct file *out)
{
    return held_file(&held_by_transaction, (uint32_t)(txn - transactions), out);
}

static void transaction_end(struct transaction *txn)
{
    int copy = atomic_exchange(&txn->copy, -1);
    if (copy >= 0 && copy_is_at(file_of(txn, &(struct file){0}), copy))
        sys_close(copy);
    if (atomic_exchange(&txn->state, TRANSACTION_FREE) != TRANSACTION_FREE)
        transaction_count--;
}

static bool is_lock(const struct flock *lock, int type, off_t start, off_t length)
{
    return lock->l_type == type && lock->l_whence == SEEK_SET && lock->l_start == start &&
           lock->l_len == length;
}

static int set_lock(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    return (int)SYS(SYS_fcntl, fd, F_SETLK, &lock);
}

/* Returns whether the transaction can be local. If so, its copy has been opened. */
static bool begin_locally(struct transaction *txn, struct slot *slot, int fd)
{
    bool has_asked = false;
    struct file *file = is_disabled || fd_table_overflowed
                            ? NULL
                            : validate_slot_anew(slot, fd, &has_asked, &(struct file){0});
    if (!file || file_state(file) != COPY_WHOLE || !(file_flags(file) & FILE_COMMITTED))
        return false;
    if (has_asked && !sqlite_has_counter(fd, file_commits(file))) {
        file_kill(file);
        return false;
    }
    char path[SHORT_PATH_MAX];
    if (!name_path(session.shm, NULL, slot->name, path) ||
        !held_store(&held_by_transaction, (uint32_t)(txn - transactions), file))
        return false;
    txn->path_hash = hash_text(path, strlen(path));
    txn->commits = file_commits(file);
    txn->copy = copy_open(file, O_RDONLY | O_CLOEXEC);
    return txn->copy >= 0;
}

/* Takes the shared lock that the transaction believes it has. Returns 0, or -EAGAIN if a writer
 * holds the database or has changed it. */
static int make_real(struct transaction *txn, int fd)
{
    struct file *file = file_of(txn, &(struct file){0});
    struct attrs seen;
    if (set_lock(fd, F_RDLCK, SQLITE_PENDING, 1) == 0 &&
        set_lock(fd, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) == 0 &&
        set_lock(fd, F_UNLCK, SQLITE_PENDING, 1) == 0 &&
        attrs_get(fd, "", AT_EMPTY_PATH | STATX_FORCE, &seen) == 0) {
        if (attrs_same_version(&seen, &file->attrs) && sqlite_has_counter(fd, txn->commits)) {
            txn->state = TRANSACTION_REAL;
            return 0;
        }
        file_kill(file);
    }
    (void)set_lock(fd, F_UNLCK, 0, 0);
    return -EAGAIN;
}

static int first_lock(struct slot *slot, int fd, const struct flock *lock)
{
    struct transaction *txn = transaction_claim(slot);
    bool begins = is_lock(lock, F_RDLCK, SQLITE_PENDING, 1);
    bool local = txn && begins && begin_locally(txn, slot, fd);
    if (txn)
        txn->state = local ? TRANSACTION_LOCAL : TRANSACTION_REAL;
    if (local)
        report_served("lock", about_fd(fd));
    else if (begins && slot->writing != WRITING_MAYBE)
        (void)post_event(
            &(struct event){.kind = EVENT_QUERY, .flags = EVENT_MISS, .name = slot->name}, true);
    return local ? 0 : LOCK_PASS;
}

int sqlite_lock(struct slot *slot, int fd, const struct flock *lock)
{
    struct transaction *txn = transaction_on(slot_inode(slot));
    if (!txn)
        return lock->l_type == F_UNLCK ? LOCK_PASS : first_lock(slot, fd, lock);
    bool local = txn->state == TRANSACTION_LOCAL;
    if (is_lock(lock, F_UNLCK, 0, 0)) {
        transaction_end(txn);
        return local ? 0 : LOCK_PASS;
    }
    if (!local)
        return LOCK_PASS;
    if (is_lock(lock, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) ||
        is_lock(lock, F_UNLCK, SQLITE_PENDING, 1))
        return 0;
    int status = make_real(txn, fd);
    return status < 0 ? status : LOCK_PASS;
}

bool sqlite_is_local(const struct slot *slot)
{
    return local_transaction(slot);
}

struct file *sqlite_read_file(const struct slot *slot, struct file *out)
{
    const struct transaction *txn = local_transaction(slot);
    return txn ? file_of(txn, out) : NULL;
}

long sqlite_read(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset)
{
    struct transaction *txn = local_transaction(slot);
    if (txn && slot_holds_original(slot, fd)) {
        struct file *file = file_of(txn, &(struct file){0});
        int copy = txn->copy;
        long got = SYS(SYS_pread64, copy, buffer, size, offset);
        if (got == -EFAULT)
            return got;
        if (got >= 0 && copy_is_at(file, copy)) {
            COUNT(cached_bytes, (uint64_t)got);
            report_served("read", about_fd(fd));
            return got;
        }
        file_kill(file);
        if (make_real(txn, fd) < 0)
            return -EIO;
    }
    return SYS(SYS_pread64, fd, buffer, size, offset);
}

static bool is_journal_of(const char *path, uint64_t database)
{
    size_t length;
    enum sqlite_side_file kind = sqlite_side_file_of(path, &length);
    return (kind == SQLITE_JOURNAL || kind == SQLITE_WAL) && hash_text(path, length) == database;
}

bool sqlite_hides_path(const char *path)
{
    for (struct transaction *txn = transactions; transaction_count && path && txn < table_end;
         txn++)
        if (txn->state == TRANSACTION_LOCAL && is_journal_of(path, txn->path_hash))
            return true;
    return false;
}

/* A map of the original would be read without a lock, so local transactions end for good. */
int sqlite_before_map(struct slot *slot, int fd, bool is_writable)
{
    bool is_sqlite = mark_may_be_set(session.shm, slot_inode(slot), NULL, MARK_DATABASE);
    if (is_sqlite)
        is_disabled = true;
    struct transaction *txn = is_sqlite ? local_transaction(slot) : NULL;
    int status = txn ? make_real(txn, fd) : 0;
    if (status == 0 && (!is_sqlite || is_writable))
        will_write_fd(fd);
    return status;
}

void sqlite_lock_all(void)
{
    for (int fd = 0; transaction_count && fd < fd_table_end; fd++) {
        struct slot *slot = slot_of(fd);
        struct transaction *txn =
            slot && slot->kind == SLOT_ORIGINAL ? local_transaction(slot) : NULL;
        if (txn && txn->thread == pthread_self() && slot_holds_original(slot, fd))
            (void)make_real(txn, fd);
    }
}

void sqlite_closed(struct inode_id id)
{
    struct transaction *txn = transaction_on(id);
    if (txn)
        transaction_end(txn);
}

void sqlite_forked(void)
{
    for (struct transaction *txn = transactions; transaction_count && txn < table_end; txn++)
        if (txn->state != TRANSACTION_FREE)
            transaction_end(txn);
}
