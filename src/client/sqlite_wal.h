/* SQLite's locks on a WAL index, for sqlite.c.
 *
 * The log and its index stay on the storage, where every connection of the node shares them as it
 * would without hither. Only the locks that a reader of an empty log takes may be borrowed. */
#pragma once

#include "client/transactions.h"

/* The entry whose WAL index this is, or NULL. */
struct transaction *wal_owner(struct inode_id wal_index);

/* The database's WAL index has been opened, or is being closed. */
void wal_opened(struct transaction *txn, int fd, struct inode_id wal_index);
void wal_closed(struct transaction *txn);

/* As sqlite_answers_test, sqlite_lock and sqlite_locked, for a lock on the index. */
bool wal_answers_test(struct transaction *txn, struct flock *lock);
int wal_lock(struct transaction *txn, const struct flock *lock);
void wal_locked(struct transaction *txn, const struct flock *lock);

/* For the first lock of a connection whose database has this proxy. Returns whether the
 * connection's locks have been borrowed. */
bool wal_connect(struct transaction *txn, const struct proxy *proxy);

/* A connection that closes asks for a write lock on the database, to learn whether it is the last
 * and must remove the side files. This says whether the request is such, and whether that removal
 * is left to a proxy, since the process is likely to connect again. The proxy keeps the files where
 * SQLite would: for a read-only connection, and for a process that has been seen to keep them. */
bool wal_is_left_to_proxy(struct transaction *txn);
