/* SQLite's read transactions, run on a whole copy with no lock on the original.
 *
 * SQLite spends four lock round trips a query. A transaction that begins while a committed copy is
 * current reads that copy to its end, and its locks are granted here. POSIX locks belong to a
 * process and an inode, and SQLite shares them among its connections, so this state does too. */
#pragma once

#include "client/fd_table.h"

#include <fcntl.h>

enum { SQLITE_PASS = 1 };

/* Whether `fd`, just opened for reading and writing, is an SQLite database. */
bool is_database(int fd, const struct attrs *attrs);

static inline bool is_database_lock(const struct flock *lock)
{
    return lock->l_whence == SEEK_SET && lock->l_start >= SQLITE_PENDING && lock->l_len > 0 &&
           lock->l_start < SQLITE_SHARED + SQLITE_SHARED_LENGTH;
}

/* Offers a POSIX lock or unlock. Returns 0 or a negative errno if it has been dealt with, or
 * SQLITE_PASS if it must go to the original. */
int sqlite_lock(struct slot *slot, int fd, const struct flock *lock);

/* The version that this process's transaction on the slot's inode reads, if it is a local one. */
struct file *sqlite_read_file(const struct slot *slot);

/* Reads in that transaction. Returns the count or a negative errno. */
long sqlite_read(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset);

/* Whether `path` is the journal or log of a database in a local transaction, which has neither. */
bool sqlite_hides_path(const char *path);

/* Ends local transactions for good, since a map of the original would be read without a lock.
 * Returns 0, or a negative errno if the one on this inode can no longer be made real. */
int sqlite_give_up(struct slot *slot, int fd);

/* Takes the real locks for this thread's local transactions, as far as that can still be done. A
 * child, such as a cp that makes a backup, may count on them. */
void sqlite_lock_all(void);

/* A descriptor on the inode is being closed, which drops all its locks. */
void sqlite_closed(struct inode_id id);

/* A child inherits no locks. */
void sqlite_forked(void);
