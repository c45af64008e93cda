#include "fetch/sqlite_lmdb.h"

#include "cache/copy.h"
#include "sys/cleanup.h"
#include "sys/lmdb_format.h"
#include "sys/locks.h"
#include "sys/raw.h"
#include "sys/sqlite_format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The first byte of a side file, 0 if it is empty, or a negative errno. */
static int first_byte(const char *path, enum sqlite_side_file kind)
{
    char side[SHORT_PATH_MAX + 16];
    unsigned char byte = 0;
    snprintf(side, sizeof side, "%s%s", path, sqlite_suffix(kind));
    int fd = sys_open(side, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fd;
    long got = SYS(SYS_read, fd, &byte, 1);
    (void)SYS(SYS_close, fd); /* not sys_close, since a proxy has its own table of descriptors */
    return got < 0 ? (int)got : byte;
}

/* The journal modes TRUNCATE and PERSIST end a transaction by emptying the journal or by zeroing
 * its header. */
enum side_files sqlite_side_files_of(const char *path)
{
    int journal = first_byte(path, SQLITE_JOURNAL);
    if ((journal && journal != -ENOENT) || first_byte(path, SQLITE_WAL) != -ENOENT)
        return SIDE_FILES_IN_USE;
    return journal ? SIDE_FILES_NONE : SIDE_FILES_IDLE;
}

/* A writer that has put unfinished work into the file holds the exclusive lock, or has died and
 * left its journal. The lock is only tested: taking it could make some writer fail as "busy". */
static uint32_t sqlite_flags(struct source *source, const char *path, struct sqlite_header header)
{
    if (header.is_wal)
        return FILE_DATABASE;
    file_set_commits(source->file, header.change_counter);
    int fd = source_reader(source, READ_TO_KEEP);
    if (fd < 0 || lock_against(fd, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) != F_UNLCK)
        return FILE_DATABASE;
    enum side_files found = sqlite_side_files_of(path);
    return FILE_DATABASE | (found == SIDE_FILES_IN_USE ? 0U : FILE_COMMITTED) |
           (found == SIDE_FILES_IDLE ? FILE_HAS_JOURNAL : 0U);
}

/* Every process that uses LMDB's lock file holds a lock on its first byte. */
static bool lmdb_is_live(const char *path)
{
    char side[SHORT_PATH_MAX];
    if (!lmdb_lock_file_of(path, side))
        return true;
    AUTO_CLOSE int fd = open(side, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT && errno != EACCES;
    return lock_against(fd, F_WRLCK, 0, 1) != F_UNLCK;
}

uint32_t database_flags(struct cache *cache, struct source *source)
{
    unsigned char head[SQLITE_HEADER_SIZE];
    struct sqlite_header header;
    char path[SHORT_PATH_MAX];
    if (source->attrs.size < sizeof head)
        return 0;
    if (!file_path(source->file, path) ||
        copy_read_head(cache, source->file, head, sizeof head) < 0)
        return FILE_GUARDED;
    if (sqlite_parse_header(head, &header))
        return sqlite_flags(source, path, header);
    return lmdb_is_header(head) && lmdb_is_live(path) ? FILE_GUARDED : 0U;
}
