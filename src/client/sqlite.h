/* SQLite's read transactions, which cost several lock round trips each. There are three kinds.
 *
 * - A local one begins while a whole, committed copy of a database with a rollback journal is
 *   current. It reads that copy to its end, and takes no lock on the original.
 * - A borrowed one relies on the locks that a proxy holds (shm/proxies.h).
 * - A real one takes its own.
 *
 * Under the locks of the last two the database cannot change, so whatever blocks the cache has of
 * that version are served. A transaction that goes on to write first takes its locks for real. A
 * local one then fails as "busy" if the database has changed. */
#pragma once

#include "client/fd_table.h"
#include "sys/sqlite_format.h"

#include <fcntl.h>

/* Whether `fd`, just opened with `flags`, is a database that SQLite has opened. SQLite asks for
 * write access even to read, but all of its writes pass the wrappers. */
bool sqlite_has_opened(int fd, int flags, const struct attrs *attrs);

/* Notes any open of an original, and any read of a descriptor that has a slot. */
void sqlite_note_open(int fd, const char *path, struct slot *slot);

static inline void sqlite_note_read(struct slot *slot, size_t size, uint64_t offset)
{
    if (size == SQLITE_FIRST_READ && !offset)
        slot->is_of_sqlite = true;
}

/* Whether `lock` is one of SQLite's on a database, which is then served only as this file allows.
 */
bool sqlite_owns_lock(const struct flock *lock);

/* Whether it is one of SQLite's on a WAL index. */
bool sqlite_owns_index_lock(const struct flock *lock);

/* Notes that the job removes `path`. */
void sqlite_note_removal(const char *path);

/* Whether the inode is the WAL index of a database that this process has open. */
bool sqlite_owns_wal_index(struct inode_id id);

/* Whether `path` names a file that SQLite keeps beside a database which this process has locked. */
bool sqlite_owns_side_file(const char *path);

/* Whether a slot is on such a file, of a database in WAL mode. What the job finds there is no
 * external input, since a commit reaches it only through a real lock or a read of the log. */
static inline bool sqlite_is_wal_file(const struct slot *slot)
{
    return slot && slot->refusal == REASON_LIVE_DATABASE && slot->writing == WRITING_MAYBE;
}

/* Whether this fchown can be left out. Under root, SQLite gives those files the owner of their
 * database each time that it opens them, which they have already. */
bool sqlite_keeps_owner(int fd, uid_t user, gid_t group);

/* Offers a POSIX lock or unlock. Returns 0 or a negative errno if it has been dealt with, or
 * LOCK_PASS (see locks.h) if it must go to the original. */
int sqlite_lock(struct slot *slot, int fd, const struct flock *lock);

/* Offers an F_GETLK. Returns whether `lock` has been given the answer. */
bool sqlite_answers_test(struct inode_id id, struct flock *lock);

/* A POSIX lock or unlock has gone to the original, and has succeeded. */
void sqlite_locked(struct inode_id id, const struct flock *lock, usec_t took);

/* Whether this process has a local transaction on the slot's inode. */
bool sqlite_is_local(const struct slot *slot);

/* The version that it reads. Returns `out`, or NULL if there is no such transaction. */
struct file *sqlite_read_file(const struct slot *slot, struct file *out);

/* Reads in that transaction. Returns the count or a negative errno. */
long sqlite_read(struct slot *slot, int fd, void *buffer, size_t size, uint64_t offset);

/* Whether a transaction of another kind may read this record's blocks. It may make a check. */
bool sqlite_may_serve(struct slot *slot, int fd, struct file *file);

/* Takes the result of any other read, and returns it. If that relied on a proxy which has died, and
 * a writer has come since, the result is -EIO instead. */
long sqlite_after_read(const struct slot *slot, long got);

/* To be called for each lookup of the job's. Returns whether the name is to be found missing: it is
 * a journal or a log, which the version that a transaction reads does not need. */
bool sqlite_hides_path(const char *path);

/* To be called before an original is mapped. Returns 0, or the negative errno that the map must
 * fail with, upon which SQLite reads the file instead. */
int sqlite_before_map(const struct slot *slot, bool is_writable);

/* Takes the real locks for this thread's local transactions, as far as that can still be done. A
 * child, such as a cp that makes a backup, may count on them. */
void sqlite_lock_all(void);

/* Ends all use of proxies, before the process ends or its calls no longer pass the library. */
void sqlite_stop_borrowing(void);

/* A descriptor on the inode is being closed, which drops all of the process's locks on it. */
void sqlite_closed(struct inode_id id);
