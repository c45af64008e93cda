#include "client/sqlite_wal.h"

#include "client/external.h"
#include "client/locks.h"
#include "client/report.h"
#include "shm/names.h"
#include "sys/raw.h"
#include "sys/sqlite_format.h"

#include <string.h>

/* The program has asked SQLite to keep its side files. Any thread stores it. */
static atomic_bool keeps_side_files;

struct transaction *wal_owner(struct inode_id wal_index)
{
    struct transaction *txn = NULL;
    while ((txn = transaction_next(txn)) && txn->wal_index != hash_inode(wal_index))
        continue;
    return txn;
}

void wal_opened(struct transaction *txn, int fd, struct inode_id wal_index)
{
    if (txn->wal_index)
        return;
    txn->stable_since = txn->stamp = 0;
    txn->is_wal = true;
    txn->wal_index_fd = fd;
    txn->wal_index = hash_inode(wal_index);
}

static void stop_reading(struct transaction *txn)
{
    txn->stable_since = 0;
    txn->lender = NULL;
    proxy_give_back(session.shm, &txn->loan,
                    txn->state == TRANSACTION_BORROWED ? PROXY_CONNECTED : PROXY_FREE);
    transaction_note_end();
}

void wal_closed(struct transaction *txn)
{
    AUTO_RELEASE bool taken = origin_lock();
    stop_reading(txn);
    if (txn->may_keep_wal_index)
        keeps_side_files = true;
    txn->borrows_wal_index = txn->uses_wal_index = txn->may_keep_wal_index = false;
    txn->wal_index = 0;
}

/* The database changes only in a checkpoint, and every checkpoint shows in the index. */
static void start_reading(struct transaction *txn, usec_t locked_since)
{
    uint64_t stamp = sqlite_wal_state(txn->wal_index_fd).stamp;
    if (atomic_exchange(&txn->stamp, stamp) != stamp || !stamp) {
        txn->stamp_since = locked_since;
        txn->verified = 0;
    }
    txn->stable_since = txn->stamp_since;
}

static bool borrow_reader_lock(struct transaction *txn)
{
    if (!transactions_may_be_granted() ||
        !proxy_borrow(session.shm, session.run, transaction_inode(txn), PROXY_READING, &txn->loan))
        return false;
    if (txn->loan.proxy->wal_index != txn->wal_index) {
        stop_reading(txn);
        return false;
    }
    txn->lender = txn->loan.proxy;
    start_reading(txn, txn->loan.proxy->since);
    return true;
}

static bool proxy_uses_index(const struct transaction *txn)
{
    return txn->state == TRANSACTION_BORROWED && txn->loan.proxy->wal_index == txn->wal_index &&
           proxy_is_alive(txn->loan.proxy);
}

static bool show_proxy(const struct transaction *txn, struct flock *lock)
{
    AUTO_RELEASE bool taken = origin_lock();
    if (!proxy_uses_index(txn))
        return false;
    lock->l_type = F_RDLCK;
    lock->l_pid = txn->loan.proxy->helper;
    return true;
}

/* A new connection asks whether it is the first, which would have to rebuild the index. Newer
 * versions of SQLite also ask before they lock the database for themselves, and give up at once if
 * the index has another user. */
bool wal_answers_test(struct transaction *txn, struct flock *lock)
{
    if (!lock_is(lock, F_WRLCK, WAL_IN_USE, 1))
        return false;
    if (!txn->uses_wal_index || wal_is_left_to_proxy(txn))
        return show_proxy(txn, lock);
    if (transaction_make_real(txn) < 0)
        return true; /* which says that a writer is in the way */
    proxies_recall_database(session.shm, transaction_inode(txn));
    return false;
}

/* Returns whether the lock has been dealt with. */
static bool grant(struct transaction *txn, const struct flock *lock)
{
    AUTO_RELEASE bool taken = origin_lock();
    if (lock_is(lock, F_RDLCK, WAL_READER, 1)) {
        bool is_borrowed = borrow_reader_lock(txn);
        transaction_note_begin(txn, is_borrowed);
        return is_borrowed;
    }
    if (lock_is(lock, F_UNLCK, WAL_READER, 1)) {
        bool was_borrowed = txn->lender;
        stop_reading(txn);
        return was_borrowed;
    }
    if (!lock_is(lock, F_RDLCK, WAL_IN_USE, 1) || !proxy_uses_index(txn))
        return false;
    txn->borrows_wal_index = txn->uses_wal_index = true;
    return true;
}

int wal_lock(struct transaction *txn, const struct flock *lock)
{
    txn->may_be_closing = false;
    if (grant(txn, lock)) {
        report_served("lock", about_fd(txn->wal_index_fd));
        return 0;
    }
    int status = lock->l_type == F_UNLCK ? 0 : transaction_make_real(txn);
    if (lock->l_type == F_WRLCK && lock->l_start <= WAL_READER &&
        (!lock->l_len || lock->l_start + lock->l_len > WAL_READER))
        proxies_recall_database(session.shm, transaction_inode(txn));
    return status < 0 ? status : LOCK_PASS;
}

void wal_locked(struct transaction *txn, const struct flock *lock)
{
    if (lock_is(lock, F_RDLCK, WAL_READER, 1))
        start_reading(txn, now());
    else if (lock_is(lock, F_RDLCK, WAL_IN_USE, 1))
        txn->uses_wal_index = true;
}

__attribute__((noinline)) static bool log_is_empty(const struct transaction *txn)
{
    char path[SHORT_PATH_MAX + sizeof "-wal"];
    struct attrs attrs;
    const char *suffix = sqlite_suffix(SQLITE_WAL);
    if (!name_path(session.shm, session.run, fd_table[txn->fd].name, path))
        return false;
    memcpy(path + strlen(path), suffix, strlen(suffix) + 1);
    usec_t began = now();
    int status = attrs_fresh(path, false, true, &attrs);
    report_check(REASON_OUTSIDE_INPUT, about_fd(txn->fd), began);
    return status == 0 && !attrs.size;
}

/* Another node's commits do not show in this node's index, which a proxy keeps from being rebuilt.
 * A connection that may have been told of one must therefore find the log empty, or no proxy. */
bool wal_connect(struct transaction *txn, const struct proxy *proxy)
{
    if (proxy->is_recalled ||
        (proxy->is_open && has_external_input_since(proxy->polled) && !log_is_empty(txn))) {
        proxies_recall_database(session.shm, transaction_inode(txn));
        return false;
    }
    return transaction_is_of_reconnection(txn) &&
           proxy_borrow(session.shm, session.run, transaction_inode(txn), PROXY_CONNECTED,
                        &txn->loan);
}

bool wal_is_left_to_proxy(struct transaction *txn)
{
    struct proxy *proxy = proxy_find(session.run, transaction_inode(txn));
    if (!proxy || !txn->wal_index || !txn->may_be_closing || !transaction_is_of_reconnection(txn) ||
        (proxy->is_recalled && txn->state != TRANSACTION_BORROWED) ||
        !sqlite_wal_state(txn->wal_index_fd).is_empty)
        return false;
    if (!keeps_side_files && (SYS(SYS_fcntl, txn->fd, F_GETFL) & O_ACCMODE) == O_RDWR)
        proxy->must_tidy = true;
    return true;
}
