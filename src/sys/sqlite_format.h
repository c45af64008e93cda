/* What hither knows about SQLite's files: the header, the locks, and the names of the files beside
 * a database. client/sqlite.h and fetch/sqlite_lmdb.h decide what follows from them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SQLITE_HEADER_SIZE = 28, /* the part that sqlite_parse_header needs */

    /* SQLite takes POSIX locks on one pending byte, one reserved byte, and then a shared range. A
     * reader locks the pending byte and the range for reading, and then unlocks the byte. */
    SQLITE_PENDING = 0x40000000,
    SQLITE_SHARED = SQLITE_PENDING + 2,
    SQLITE_SHARED_LENGTH = 510,

    /* In WAL mode a connection keeps that lock for life, and transactions lock bytes of the WAL
     * index, which is the file "-shm". Each connection has a read lock on WAL_IN_USE. A transaction
     * that needs nothing from the log has one on WAL_READER, which keeps checkpoints from writing
     * to the database. */
    WAL_WRITER = 120,
    WAL_READER = 123,
    WAL_IN_USE = 128,

    SQLITE_FIRST_READ = 100, /* the size of the read with which SQLite starts on a database */
};

struct sqlite_header {
    bool is_wal;             /* it uses a write-ahead log, and not a rollback journal */
    uint32_t change_counter; /* moves with each commit unless `is_wal`; in the file's byte order */
};

/* Whether a file that starts with these bytes is a database. If so, `out` is filled in. */
bool sqlite_parse_header(const unsigned char head[static SQLITE_HEADER_SIZE],
                         struct sqlite_header *out);

/* The same for the file that `fd` is on. */
bool sqlite_read_header(int fd, struct sqlite_header *out);

/* Whether `fd`, on a file of `size` bytes, is on a database. This reads from it. */
bool sqlite_is_database(int fd, uint64_t size);

/* Whether the database that `fd` is on still has this change counter. That shows a commit even
 * while the attributes lag, as they do for a second on MooseFS. */
bool sqlite_has_counter(int fd, uint32_t change_counter);

/* The state of a WAL index. */
struct wal_state {
    bool is_empty;  /* the log holds no commit */
    uint64_t stamp; /* moves with each commit and each checkpoint; 0 if the index is not readable */
};

struct wal_state sqlite_wal_state(int wal_index);

/* The files that SQLite keeps beside a database. Each has the database's name and a suffix. */
enum sqlite_side_file { SQLITE_NO_SIDE_FILE, SQLITE_JOURNAL, SQLITE_WAL, SQLITE_SHM };

/* The suffix of one of them, such as "-wal". */
const char *sqlite_suffix(enum sqlite_side_file kind);

/* Which of them `path` is by its name. `*length` is set to the length of the database's path. */
enum sqlite_side_file sqlite_side_file_of(const char *path, size_t *length);
