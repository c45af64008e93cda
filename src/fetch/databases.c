#include "fetch/databases.h"

#include "cache/copy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    HEAD_SIZE = SQLITE_COUNTER_AT + sizeof(uint32_t),
    SQLITE_READ_VERSION = 19, /* this byte is 1 with a rollback journal, and 2 in WAL mode */
    LMDB_MAGIC_AT = 16,
};

static const uint32_t lmdb_magic = 0xBEEFC0DE;

/* Whatever cannot be ruled out is taken to be so. */
static bool exists(const char *path, const char *suffix)
{
    char side[SHORT_PATH_MAX + 16];
    snprintf(side, sizeof side, "%s%s", path, suffix);
    return access(side, F_OK) == 0 || errno != ENOENT;
}

static bool is_locked_against(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_start = start, .l_len = length};
    return fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* A writer that has put unfinished work into the file holds the exclusive lock, or has died and
 * left its journal. The lock is only tested: taking it could make some writer fail as "busy". */
static uint32_t sqlite_flags(struct source *source, const char *path, const unsigned char *head)
{
    if (head[SQLITE_READ_VERSION] != 1)
        return FILE_DATABASE | (exists(path, "-shm") ? FILE_GUARDED : 0U);
    uint32_t commits;
    memcpy(&commits, head + SQLITE_COUNTER_AT, sizeof commits);
    source->file->commits = commits;
    int fd = source_reader(source, READ_TO_KEEP);
    bool committed = fd >= 0 &&
                     !is_locked_against(fd, F_RDLCK, SQLITE_SHARED, SQLITE_SHARED_LENGTH) &&
                     !exists(path, "-journal") && !exists(path, "-wal");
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
    int fd = open(side, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOENT && errno != EACCES;
    bool live = is_locked_against(fd, F_WRLCK, 0, 1);
    close(fd);
    return live;
}

uint32_t database_flags(struct cache *cache, struct source *source)
{
    unsigned char head[HEAD_SIZE];
    const char *path = shm_text(cache->shm, source->file->path);
    if (source->attrs.size < sizeof head)
        return 0;
    if (copy_read_head(cache, source->file, head, sizeof head) < 0)
        return FILE_GUARDED;
    if (memcmp(head, SQLITE_MAGIC, sizeof SQLITE_MAGIC) == 0)
        return sqlite_flags(source, path, head);
    bool lmdb = memcmp(head + LMDB_MAGIC_AT, &lmdb_magic, sizeof lmdb_magic) == 0;
    return lmdb && lmdb_is_live(path) ? FILE_GUARDED : 0U;
}
