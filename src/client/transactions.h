/* This process's POSIX locks on remote files, as far as SQLite's transactions need them known.
 *
 * POSIX locks belong to a process and an inode, and SQLite shares them among its connections. So
 * there is one entry for each inode, from its first lock until all are released. In WAL mode that
 * is as long as some connection is open. sqlite.h says what is done with these entries. */
#pragma once

#include "client/fd_table.h"
#include "shm/proxies.h"

#include <fcntl.h>

enum transaction_state {
    TRANSACTION_FREE,
    TRANSACTION_STARTING,
    TRANSACTION_LOCAL,    /* the locks on the database were granted here, and it reads a copy */
    TRANSACTION_BORROWED, /* they were granted here, and a proxy holds them */
    TRANSACTION_REAL,     /* they are on the original */
};

/* A thread claims an entry by moving its state from FREE to STARTING, fills it in, and publishes it
 * by storing another state. From then on any thread may change it: SQLite holds a mutex around its
 * lock calls. All accesses are sequentially consistent, and `loan` is under the origin lock. */
struct transaction {
    _Atomic enum transaction_state state;
    _Atomic uint64_t dev, ino;
    _Atomic int fd;             /* the descriptor that took the first lock */
    _Atomic uint64_t path_hash; /* of the name that the database was opened by, or 0 */
    _Atomic pthread_t thread;   /* the one that began it */
    atomic_bool hides_journal;  /* there is none, so every look for it is answered here */
    atomic_bool may_be_closing; /* SQLite has just done what it does before it closes */

    /* Of a local one. */
    _Atomic uint32_t commits; /* of the version that it reads */
    _Atomic int copy;         /* kept open to the end, so that it outlives an eviction; or -1 */

    /* Of the others. The database cannot have changed from `stable_since` on, unless that is 0. */
    _Atomic usec_t stable_since;
    _Atomic handle_t verified; /* the record that has been found to be of that version */
    struct loan loan;
    struct proxy *_Atomic lender; /* the loan's proxy, while reads rely on its lock */

    /* In WAL mode. The stamp is that of sqlite_wal_state, and has been the same since then. */
    _Atomic uint64_t wal_index; /* the hash of its inode, or 0 */
    _Atomic int wal_index_fd;
    atomic_bool is_wal, borrows_wal_index;
    atomic_bool uses_wal_index;     /* it has taken or borrowed its lock on WAL_IN_USE */
    atomic_bool may_keep_wal_index; /* it is alone with the index, and has not removed it */
    _Atomic uint64_t stamp;
    _Atomic usec_t stamp_since;
};

static inline struct inode_id transaction_inode(const struct transaction *txn)
{
    return (struct inode_id){txn->dev, txn->ino};
}

/* Goes through the entries that are in use. Start with NULL. */
struct transaction *transaction_next(struct transaction *after);

/* The entry of a database, or NULL. */
struct transaction *transaction_on(struct inode_id id);

/* A new entry in TRANSACTION_STARTING for a descriptor on an original, or NULL if there is no room.
 */
struct transaction *transaction_claim(const struct slot *slot, int fd);

/* These give it a whole copy to read, and return the record of that. */
bool transaction_take_copy(struct transaction *txn, struct file *file);
struct file *transaction_file(const struct transaction *txn, struct file *out);

/* Takes the locks that were granted here. Returns 0, or -EAGAIN if a writer holds the database or
 * has changed it, which with borrowed locks can be only if the helper has died. */
int transaction_make_real(struct transaction *txn);

/* Frees the entry, and gives back what it has borrowed. */
void transaction_end(struct transaction *txn);

/* Whether locks may be granted here. Once that has been ruled out, it is for good. */
bool transactions_may_be_granted(void);
void transactions_rule_out_granting(void);

/* A transaction that could not be local is about to begin, or has ended. A process whose
 * transactions follow each other closely asks for a proxy. */
void transaction_note_begin(const struct transaction *txn, bool is_borrowed);
void transaction_note_end(void);

/* One of SQLite's locks has been set on the storage. To connect in WAL mode takes many of them,
 * and that time is no pause between transactions. */
void transaction_note_lock(usec_t took);

/* Whether the process has had another connection to this database in WAL mode. */
bool transaction_is_of_reconnection(const struct transaction *txn);

/* In the child of a fork, which inherits no locks. */
void transactions_forked(void);

static inline bool lock_is(const struct flock *lock, int type, off_t start, off_t length)
{
    return lock->l_type == type && lock->l_whence == SEEK_SET && lock->l_start == start &&
           lock->l_len == length;
}
