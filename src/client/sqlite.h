/* Local read transactions for SQLite, which read a whole copy and take no lock on the original.
 *
 * SQLite spends four lock round trips on each query. A transaction that begins while a committed
 * copy is current reads that copy to its end, and its locks are granted here. If it goes on to
 * write, it first takes the real locks, and fails as "busy" if the database has changed. POSIX
 * locks belong to a process and an inode, and SQLite shares them among its connections, so the
 * state here is kept for each inode too. */
#pragma once

#include "client/fd_table.h"

#include <fcntl.h>

/* Whether `fd`, just opened with `flags`, is a database that SQLite has opened. SQLite asks for
 * write access even to read, but all of its writes pass the wrappers. */
bool sqlite_has_opened(int fd, int flags, const struct attrs *attrs);

/* Whether `lock` is one of SQLite's, whose file is then served only in local transactions. */
bool sqlite_owns_lock(const struct flock *lock);

/* Offers a POSIX lock or unlock. Returns 0 or a negative errno if it has been dealt with, or
 * LOCK_PASS (see locks.h) if it must go to the original. */
int sqlite_lock(struct slot *slot, int fd, const struct flock *lock);

/* Whether this process has a local transaction on the slot's inode. */
bool sqlite_is_local(const struct slot *slot);

/* The version that it reads. Returns `out`, or NULL if there is no such transaction. */
struct file *sqlite_read_file(const struct slot *slot, struct file *out);

/* Reads in that transaction. Returns the count or a negative errno. */
long sqlite_read(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset);

/* Whether `path` is the journal or the log of a database in a local transaction. The version that
 * the transaction reads has neither, so the job must find them missing. */
bool sqlite_hides_path(const char *path);

/* To be called before an original is mapped. Returns 0, or the negative errno that the map must
 * fail with, upon which SQLite reads the file instead. */
int sqlite_before_map(struct slot *slot, int fd, bool is_writable);

/* Takes the real locks for this thread's local transactions, as far as that can still be done. A
 * child, such as a cp that makes a backup, may count on them. */
void sqlite_lock_all(void);

/* A descriptor on the inode is being closed, which drops all of the process's locks on it. */
void sqlite_closed(struct inode_id id);

/* In the child of a fork, which inherits no locks. */
void sqlite_forked(void);
