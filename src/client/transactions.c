#include "client/transactions.h"

#include "client/copies.h"
#include "shm/names.h"
#include "sys/locks.h"
#include "sys/raw.h"
#include "sys/sqlite_format.h"

#include <errno.h>
#include <string.h>

enum { MAX_TRANSACTIONS = 64, REMEMBERED_DATABASES = 64 };

/* This many transactions are worth a proxy, if it would not have ended between them. */
enum { BURST = 4 };

static struct transaction transactions[MAX_TRANSACTIONS];
static const struct transaction *const table_end = transactions + MAX_TRANSACTIONS;
__attribute__((common)) struct held_files held_by_transaction;

/* Any thread writes these. */
static _Atomic int transaction_count;
static atomic_bool is_ruled_out;
static _Atomic uint32_t burst_length;
static _Atomic usec_t last_use, round_trip;
static _Atomic uint64_t disconnected[REMEMBERED_DATABASES]; /* hashes of inodes */

struct transaction *transaction_next(struct transaction *after)
{
    for (struct transaction *txn = after ? after + 1 : transactions;
         transaction_count && txn < table_end; txn++)
        if (txn->state >= TRANSACTION_LOCAL)
            return txn;
    return NULL;
}

struct transaction *transaction_on(struct inode_id id)
{
    struct transaction *txn = NULL;
    while ((txn = transaction_next(txn)) && !same_inode(transaction_inode(txn), id))
        continue;
    return txn;
}

__attribute__((noinline)) static uint64_t hash_path_of(const struct slot *slot)
{
    char path[SHORT_PATH_MAX];
    return name_path(session.shm, NULL, slot->name, path) ? hash_text(path, strlen(path)) : 0;
}

struct transaction *transaction_claim(const struct slot *slot, int fd)
{
    for (struct transaction *txn = transactions; txn < table_end; txn++) {
        enum transaction_state free_state = TRANSACTION_FREE;
        if (!atomic_compare_exchange_strong(&txn->state, &free_state, TRANSACTION_STARTING))
            continue;
        txn->dev = slot->dev;
        txn->ino = slot->ino;
        txn->fd = fd;
        txn->path_hash = hash_path_of(slot);
        txn->thread = pthread_self();
        txn->copy = -1;
        txn->stable_since = txn->wal_index = txn->stamp = 0;
        txn->verified = 0;
        txn->hides_journal = txn->may_be_closing = txn->is_wal = txn->borrows_wal_index = false;
        txn->uses_wal_index = txn->may_keep_wal_index = false;
        transaction_count++;
        return txn;
    }
    is_ruled_out = true; /* real locks that we do not know of could be released locally, and leak */
    return NULL;
}

bool transaction_take_copy(struct transaction *txn, struct file *file)
{
    if (!held_store(&held_by_transaction, (uint32_t)(txn - transactions), file))
        return false;
    txn->commits = file_commits(file);
    txn->copy = copy_open(file, O_RDONLY | O_CLOEXEC);
    return txn->copy >= 0;
}

struct file *transaction_file(const struct transaction *txn, struct file *out)
{
    return held_file(&held_by_transaction, (uint32_t)(txn - transactions), out);
}

static int make_local_real(struct transaction *txn)
{
    struct file *file = transaction_file(txn, &(struct file){0});
    struct attrs seen;
    int fd = txn->fd;
    if (lock_set(fd, F_RDLCK, SQLITE_PENDING, 1) == 0 &&
        lock_set(fd, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) == 0 &&
        lock_set(fd, F_UNLCK, SQLITE_PENDING, 1) == 0 &&
        attrs_get(fd, "", AT_EMPTY_PATH | STATX_FORCE, &seen) == 0) {
        if (attrs_same_version(&seen, &file->attrs) && sqlite_has_counter(fd, txn->commits)) {
            txn->state = TRANSACTION_REAL;
            return 0;
        }
        file_kill(file);
    }
    (void)lock_set(fd, F_UNLCK, 0, 0);
    return -EAGAIN;
}

/* Sets or releases all locks that are borrowed. Returns whether that has worked. */
static bool set_borrowed(const struct transaction *txn, short type)
{
    bool is_done = txn->state != TRANSACTION_BORROWED ||
                   lock_set(txn->fd, type, SQLITE_SHARED, SQLITE_SHARED_LENGTH) == 0;
    if (txn->borrows_wal_index)
        is_done &= lock_set(txn->wal_index_fd, type, WAL_IN_USE, 1) == 0;
    if (txn->wal_index && txn->lender)
        is_done &= lock_set(txn->wal_index_fd, type, WAL_READER, 1) == 0;
    return is_done;
}

/* Whether nobody has made use of the time since a proxy died. */
static bool is_as_lent(const struct transaction *txn)
{
    const int flags = AT_EMPTY_PATH | STATX_FORCE;
    struct attrs seen;
    if (txn->lender && (attrs_get(txn->fd, "", flags, &seen) < 0 ||
                        proxy_version_of(&seen) != txn->lender->version))
        return false;
    return !txn->borrows_wal_index ||
           (attrs_get(txn->wal_index_fd, "", flags, &seen) == 0 && seen.nlink);
}

static void end_loan(struct transaction *txn)
{
    txn->lender = NULL;
    txn->borrows_wal_index = false;
    proxy_give_back(session.shm, &txn->loan, PROXY_FREE);
}

int transaction_make_real(struct transaction *txn)
{
    if (txn->state == TRANSACTION_LOCAL)
        return make_local_real(txn);
    AUTO_RELEASE bool taken = origin_lock();
    if (!txn->loan.proxy)
        return 0;
    if (!set_borrowed(txn, F_RDLCK) || (!proxy_is_alive(txn->loan.proxy) && !is_as_lent(txn))) {
        (void)set_borrowed(txn, F_UNLCK);
        return -EAGAIN;
    }
    txn->state = TRANSACTION_REAL;
    end_loan(txn);
    return 0;
}

static _Atomic uint64_t *memory_of(const struct transaction *txn)
{
    return &disconnected[hash_inode(transaction_inode(txn)) % REMEMBERED_DATABASES];
}

bool transaction_is_of_reconnection(const struct transaction *txn)
{
    return *memory_of(txn) == hash_inode(transaction_inode(txn));
}

void transaction_end(struct transaction *txn)
{
    int copy = atomic_exchange(&txn->copy, -1);
    if (copy >= 0 && copy_is_at(transaction_file(txn, &(struct file){0}), copy))
        sys_close(copy);
    if (txn->is_wal)
        *memory_of(txn) = hash_inode(transaction_inode(txn));
    if (txn->state != TRANSACTION_LOCAL) {
        AUTO_RELEASE bool taken = origin_lock();
        end_loan(txn);
        transaction_note_end();
    }
    if (atomic_exchange(&txn->state, TRANSACTION_FREE) != TRANSACTION_FREE)
        transaction_count--;
}

bool transactions_may_be_granted(void)
{
    return !is_ruled_out && !fd_table_overflowed;
}

void transactions_rule_out_granting(void)
{
    is_ruled_out = true;
}

void transaction_note_begin(const struct transaction *txn, bool is_borrowed)
{
    const struct slot *slot = slot_of(txn->fd);
    if (!slot || slot->writing == WRITING_MAYBE)
        return;
    struct event query = {.kind = EVENT_QUERY, .flags = EVENT_MISS, .name = slot->name};
    const struct file *file = is_borrowed ? slot_file(slot, &(struct file){0}) : NULL;
    if (file && (file_state(file) == COPY_WHOLE || run_lacks_room(session.run)))
        return;
    burst_length = now() < last_use + proxy_idle_limit(round_trip) ? burst_length + 1 : 0;
    if (post_event(&query, true) && !is_borrowed && burst_length >= BURST &&
        transactions_may_be_granted())
        proxy_ask(session.shm, session.run, transaction_inode(txn), slot->name);
}

void transaction_note_end(void)
{
    last_use = now();
}

void transaction_note_lock(usec_t took)
{
    round_trip = took;
    last_use = now();
}

/* A connection in WAL mode goes on in the child with the locks of each transaction alone. */
void transactions_forked(void)
{
    for (struct transaction *txn = transactions; transaction_count && txn < table_end; txn++) {
        txn->loan = (struct loan){0};
        end_loan(txn);
        txn->stable_since = 0;
        if (txn->state > TRANSACTION_LOCAL && txn->wal_index)
            txn->state = TRANSACTION_REAL;
        else if (txn->state != TRANSACTION_FREE)
            transaction_end(txn);
    }
}
