#include "client/sqlite.h"

#include "client/announcements.h"
#include "client/changes.h"
#include "client/copies.h"
#include "client/external.h"
#include "client/locks.h"
#include "client/report.h"
#include "client/sqlite_wal.h"
#include "client/validate.h"
#include "shm/blocks.h"
#include "shm/marks.h"
#include "sys/locks.h"
#include "sys/raw.h"

#include <errno.h>

enum { LATENESS = 1500 * MILLISECOND }; /* see FS_LATE_TIMES */

/* The side files that SQLite has yet to look for in the transaction that this thread has just
 * begun, as a bit for each kind. The job's own looks come later, and are told the truth. */
static _Thread_local unsigned side_files_to_hide;

bool sqlite_has_opened(int fd, int flags, const struct attrs *attrs)
{
    return (flags & (O_ACCMODE | O_TRUNC | O_APPEND | O_CLOEXEC)) == (O_RDWR | O_CLOEXEC) &&
           fd < FD_TABLE_SIZE && sqlite_is_database(fd, attrs->size);
}

/* The entry of the database beside which `path` lies, or NULL. `*kind` says what `path` is. */
static struct transaction *owner_of(const char *path, enum sqlite_side_file *kind)
{
    size_t length;
    *kind = sqlite_side_file_of(path, &length);
    struct transaction *txn = NULL;
    while (*kind && (txn = transaction_next(txn)) && txn->path_hash != hash_text(path, length))
        continue;
    return txn;
}

void sqlite_note_open(int fd, const char *path, struct slot *slot)
{
    enum sqlite_side_file kind;
    struct transaction *txn = transaction_next(NULL) ? owner_of(path, &kind) : NULL;
    slot->opened_by = path;
    if (txn && kind == SQLITE_SHM)
        wal_opened(txn, fd, slot_inode(slot));
}

bool sqlite_owns_lock(const struct flock *lock)
{
    return lock->l_whence == SEEK_SET && lock->l_start >= SQLITE_PENDING && lock->l_len > 0 &&
           lock->l_start < SQLITE_SHARED + SQLITE_SHARED_LENGTH;
}

bool sqlite_owns_index_lock(const struct flock *lock)
{
    return lock->l_whence == SEEK_SET && lock->l_start >= WAL_WRITER && lock->l_len > 0 &&
           lock->l_len <= WAL_IN_USE + 1 - lock->l_start;
}

bool sqlite_owns_wal_index(struct inode_id id)
{
    return wal_owner(id);
}

bool sqlite_owns_side_file(const char *path)
{
    return path && owner_of(path, &(enum sqlite_side_file){SQLITE_NO_SIDE_FILE});
}

static struct transaction *local_transaction(const struct slot *slot)
{
    struct transaction *txn = transaction_on(slot_inode(slot));
    return txn && txn->state == TRANSACTION_LOCAL ? txn : NULL;
}

/* Returns whether the transaction can be local. If so, its copy has been opened. */
static bool begin_locally(struct transaction *txn, struct slot *slot, int fd)
{
    const struct file *known = slot_file(slot, &(struct file){0});
    if (known && !file_is_dead(known) && !(file_flags(known) & FILE_COMMITTED))
        return false; /* which spares a check */
    bool has_asked = false;
    struct file *file = validate_slot_anew(slot, fd, &has_asked, &(struct file){0});
    if (!file || file_state(file) != COPY_WHOLE || !(file_flags(file) & FILE_COMMITTED))
        return false;
    if (has_asked && !sqlite_has_counter(fd, file_commits(file))) {
        file_kill(file);
        return false;
    }
    txn->hides_journal = !(file_flags(file) & FILE_HAS_JOURNAL);
    return txn->path_hash && transaction_take_copy(txn, file);
}

static bool begin_borrowed(struct transaction *txn, const struct slot *slot)
{
    const struct proxy *proxy = proxy_find(session.run, slot_inode(slot));
    if (!proxy || !served() || !txn->path_hash)
        return false;
    AUTO_RELEASE bool taken = origin_lock();
    bool is_wal = proxy->wal_index;
    if (is_wal
            ? !wal_connect(txn, proxy)
            : !proxy_borrow(session.shm, session.run, slot_inode(slot), PROXY_READING, &txn->loan))
        return false;
    if (is_wal != (txn->loan.proxy->wal_index != 0)) { /* another proxy has taken its place */
        proxy_give_back(session.shm, &txn->loan, PROXY_FREE);
        return false;
    }
    txn->lender = is_wal ? NULL : txn->loan.proxy;
    txn->stable_since = is_wal ? 0 : txn->loan.proxy->since;
    return true;
}

/* A proxy that ends may hold a write lock for a moment, which a job that is alone with its database
 * does not expect. */
static int begin_beside_proxy(int fd, struct inode_id id)
{
    usec_t began = now();
    if (lock_set(fd, F_RDLCK, SQLITE_PENDING, 1) < 0) {
        proxies_recall_database(session.shm, id);
        return LOCK_PASS;
    }
    note_external_input();
    report("lock", ACTION_ORIGIN, REASON_LIVE_DATABASE, about_fd(fd), now() - began);
    return 0;
}

static int begin(struct transaction *txn, struct slot *slot, int fd)
{
    bool may_grant = transactions_may_be_granted();
    enum transaction_state state = may_grant && begin_locally(txn, slot, fd) ? TRANSACTION_LOCAL
                                   : may_grant && begin_borrowed(txn, slot)  ? TRANSACTION_BORROWED
                                                                             : TRANSACTION_REAL;
    txn->state = state;
    side_files_to_hide = state == TRANSACTION_REAL ? 0 : 1U << SQLITE_JOURNAL | 1U << SQLITE_WAL;
    if (state != TRANSACTION_REAL)
        report_served("lock", about_fd(fd));
    int status = state != TRANSACTION_REAL ? 0
                 : proxy_exists(session.shm, slot_inode(slot))
                     ? begin_beside_proxy(fd, slot_inode(slot))
                     : LOCK_PASS;
    if (state != TRANSACTION_LOCAL)
        transaction_note_begin(txn, state == TRANSACTION_BORROWED);
    return status;
}

/* In WAL mode no transaction is local, so others need not know of a writer before it writes. */
static int lock_to_write(struct transaction *txn, const struct slot *slot, int fd,
                         const struct flock *lock)
{
    if (txn && wal_is_left_to_proxy(txn))
        return txn->state == TRANSACTION_BORROWED ? -EAGAIN : LOCK_PASS;
    if (sqlite_owns_lock(lock) && !(txn && txn->is_wal))
        will_write_fd(fd);
    int status = txn ? transaction_make_real(txn) : 0;
    proxies_recall_database(session.shm, slot_inode(slot));
    return status < 0 ? status : LOCK_PASS;
}

int sqlite_lock(struct slot *slot, int fd, const struct flock *lock)
{
    struct transaction *txn = wal_owner(slot_inode(slot));
    if (txn)
        return wal_lock(txn, lock);
    txn = transaction_on(slot_inode(slot));
    if (!txn && lock->l_type != F_UNLCK && (txn = transaction_claim(slot, fd))) {
        if (lock_is(lock, F_RDLCK, SQLITE_PENDING, 1))
            return begin(txn, slot, fd);
        txn->state = TRANSACTION_REAL;
    }
    if (lock->l_type == F_WRLCK)
        return lock_to_write(txn, slot, fd, lock);
    if (!txn)
        return LOCK_PASS;
    bool is_real = txn->state == TRANSACTION_REAL;
    if (lock_is(lock, F_UNLCK, 0, 0)) {
        side_files_to_hide = 0;
        transaction_end(txn);
        return is_real ? LOCK_PASS : 0;
    }
    if (!is_real && (lock_is(lock, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) ||
                     lock_is(lock, F_UNLCK, SQLITE_PENDING, 1)))
        return 0;
    int status = transaction_make_real(txn);
    return status < 0 ? status : LOCK_PASS;
}

bool sqlite_answers_test(struct inode_id id, struct flock *lock)
{
    struct transaction *txn = wal_owner(id);
    return txn && wal_answers_test(txn, lock);
}

bool sqlite_keeps_owner(int fd, uid_t user, gid_t group)
{
    struct attrs attrs;
    return has_proxies() && sqlite_is_wal_file(slot_of(fd)) && attrs_of_fd(fd, &attrs) == 0 &&
           attrs.uid == user && attrs.gid == group;
}

void sqlite_locked(struct inode_id id, const struct flock *lock, usec_t took)
{
    struct transaction *txn = wal_owner(id);
    if (txn || sqlite_owns_lock(lock))
        transaction_note_lock(took);
    if (txn)
        wal_locked(txn, lock);
    else if (lock_is(lock, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) &&
             (txn = transaction_on(id)) && !txn->is_wal)
        txn->stable_since = now();
    else if (lock_is(lock, F_WRLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) &&
             (txn = transaction_on(id)))
        txn->may_keep_wal_index = txn->uses_wal_index;
}

void sqlite_note_removal(const char *path)
{
    enum sqlite_side_file kind;
    struct transaction *txn = path ? owner_of(path, &kind) : NULL;
    if (txn && kind == SQLITE_SHM)
        txn->may_keep_wal_index = false;
}

bool sqlite_is_local(const struct slot *slot)
{
    return local_transaction(slot);
}

struct file *sqlite_read_file(const struct slot *slot, struct file *out)
{
    const struct transaction *txn = local_transaction(slot);
    return txn ? transaction_file(txn, out) : NULL;
}

long sqlite_read(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset)
{
    struct transaction *txn = local_transaction(slot);
    if (txn && slot_holds_original(slot, fd)) {
        struct file *file = transaction_file(txn, &(struct file){0});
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
        if (transaction_make_real(txn) < 0)
            return -EIO;
    }
    return SYS(SYS_pread64, fd, buffer, size, offset);
}

/* The shared lock keeps a database as it is only if that has a rollback journal. Its change counter
 * then shows a commit even while the attributes lag. */
static bool has_head_of(struct file *file, int fd, bool compares)
{
    struct sqlite_header header;
    if (!sqlite_read_header(fd, &header) || header.is_wal)
        return false;
    bool has_head = file_state(file) == COPY_WHOLE ||
                    (file_state(file) == COPY_PARTIAL && blocks_first_missing(file, 0, 1) > 0);
    AUTO_CLOSE int copy = compares && has_head ? copy_open(file, O_RDONLY | O_CLOEXEC) : -1;
    return !compares || (copy >= 0 && sqlite_has_counter(copy, header.change_counter));
}

/* A real transaction with a rollback journal needs a check of its own, which must be likely to pay.
 */
bool sqlite_may_serve(struct slot *slot, int fd, struct file *file)
{
    struct transaction *txn = transaction_on(slot_inode(slot));
    usec_t since = txn ? txn->stable_since : 0;
    if (!since || txn->verified == file->id)
        return since;
    bool is_late = run_device_traits(session.run, slot->dev) & FS_LATE_TIMES;
    if (txn->is_wal)
        since += is_late ? LATENESS : 0;
    else if ((!txn->lender && file_state(file) != COPY_WHOLE &&
              blocks_present(file) < blocks_in(file->attrs.size) / 2) ||
             !has_head_of(file, fd, is_late))
        return false;
    if (now() <= since || !validate_since(slot, fd, file, since))
        return false;
    txn->verified = file->id;
    return true;
}

long sqlite_after_read(const struct slot *slot, long got)
{
    struct transaction *txn = transaction_on(slot_inode(slot));
    struct proxy *lender = txn ? txn->lender : NULL;
    return lender && !proxy_is_alive(lender) && transaction_make_real(txn) < 0 ? -EIO : got;
}

/* SQLite looks at its database's path before it closes a connection in WAL mode. The address of the
 * path tells that from a look of the job's. */
bool sqlite_hides_path(const char *path)
{
    if (!path || !(transaction_next(NULL) || has_proxies()))
        return false;
    for (struct transaction *txn = NULL; (txn = transaction_next(txn));)
        if (fd_table[txn->fd].opened_by == path)
            txn->may_be_closing = true;
    enum sqlite_side_file kind;
    const struct transaction *txn = owner_of(path, &kind);
    if (kind && !txn)
        announce_to_proxies(); /* whose side files would not be there without hither */
    if (!txn || txn->state == TRANSACTION_REAL || kind == SQLITE_SHM)
        return false;
    bool is_first_look = side_files_to_hide >> kind & 1;
    side_files_to_hide &= ~(1U << kind);
    return is_first_look ||
           (txn->state == TRANSACTION_LOCAL && (kind == SQLITE_WAL || txn->hides_journal));
}

/* No wrapper would see SQLite's reads of a map, so it gets none while its file may be served. Any
 * other map of the original would be read without a lock, so all locks are real from then on. */
int sqlite_before_map(const struct slot *slot, bool is_writable)
{
    if (!mark_may_be_set(session.shm, slot_inode(slot), NULL, MARK_DATABASE))
        return 0;
    struct transaction *txn = transaction_on(slot_inode(slot));
    if (txn && slot->is_of_sqlite && !is_writable && slot->writing != WRITING_MAYBE && served())
        return -ENODEV;
    if (slot->writing != WRITING_MAYBE)
        transactions_rule_out_granting();
    return txn ? transaction_make_real(txn) : 0;
}

void sqlite_lock_all(void)
{
    for (struct transaction *txn = NULL; (txn = transaction_next(txn));) {
        struct slot *slot = slot_of(txn->fd);
        if (txn->state == TRANSACTION_LOCAL && txn->thread == pthread_self() && slot &&
            slot_holds_original(slot, txn->fd))
            (void)transaction_make_real(txn);
    }
}

void sqlite_stop_borrowing(void)
{
    if (!has_proxies())
        return;
    for (struct transaction *txn = NULL; !is_vfork_child() && (txn = transaction_next(txn));)
        if (txn->state != TRANSACTION_LOCAL)
            (void)transaction_make_real(txn);
    announce_to_proxies();
}

/* A close of the database leaves the locks on its WAL index as they are. */
void sqlite_closed(struct inode_id id)
{
    struct transaction *txn = wal_owner(id);
    if (txn)
        wal_closed(txn);
    else if ((txn = transaction_on(id)) && txn->wal_index)
        (void)transaction_make_real(txn);
    else if (txn)
        transaction_end(txn);
}
