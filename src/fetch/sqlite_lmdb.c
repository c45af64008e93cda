#include "fetch/sqlite_lmdb.h"

#include "cache/copy.h"
#include "sys/cleanup.h"
#include "sys/sqlite_format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { LMDB_MAGIC_AT = 16 };

static const uint32_t lmdb_magic = 0xBEEFC0DE;

/* This and is_locked_against answer yes if they cannot tell. */
static bool exists(const char *path, enum sqlite_side_file kind)
{
    char side[SHORT_PATH_MAX + 16];
    snprintf(side, sizeof side, "%s%s", path, sqlite_suffix(kind));
    return access(side, F_OK) == 0 || errno != ENOENT;
}

static bool is_locked_against(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* A writer that has put unfinished work into the file holds the exclusive lock, or has died and
 * left its journal. The lock is only tested: taking it could make some writer fail as "busy". */
static uint32_t sqlite_flags(struct source *source, const char *path, struct sqlite_header header)
{
    if (header.is_wal)
        return FILE_DATABASE | (exists(path, SQLITE_SHM) ? FILE_GUARDED : 0U);
    file_set_commits(source->file, header.change_counter);
    int fd = source_reader(source, READ_TO_KEEP);
    bool committed = fd >= 0 &&
                     !is_locked_against(fd, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) &&
                     !exists(path, SQLITE_JOURNAL) && !exists(path, SQLITE_WAL);
    return FILE_DATABASE | (committed ? FILE_COMMITTED : 0U);
}

/* Every process that uses LMDB's lock file holds a lock on its first byte. */
static bool lmdb_is_live(const char *path)
{
    char side[SHORT_PATH_MAX + 16];
    const char *base = strrchr(path, '/') + 1;
    if (strcmp(base, "data.mdb") == 0)
        snprintf(side, sizeof side, "%.*slock.mdb", (int)(base - path), path);
    else
        snprintf(side, sizeof side, "%s-lock", path);
    AUTO_CLOSE int fd = open(side, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT && errno != EACCES;
    return is_locked_against(fd, F_WRLCK, 0, 1);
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
    bool lmdb = memcmp(head + LMDB_MAGIC_AT, &lmdb_magic, sizeof lmdb_magic) == 0;
    return lmdb && lmdb_is_live(path) ? FILE_GUARDED : 0U;
}
