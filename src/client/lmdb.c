#include "client/lmdb.h"

#include "client/changes.h"
#include "shm/marks.h"
#include "sys/lmdb_format.h"
#include "sys/raw.h"

/* The database that this thread has last found in lmdb_has_opened. */
static _Thread_local struct inode_id last_opened;

static bool has_no_outside_writer(int dirfd, const char *path)
{
    return session.run->config.never_rechecks || path_is_frozen(dirfd, path);
}

__attribute__((noinline)) void lmdb_note_lock_file(int dirfd, const char *path)
{
    char database[SHORT_PATH_MAX];
    struct attrs attrs;
    if (!lmdb_database_of(path, database) || has_no_outside_writer(dirfd, database) ||
        attrs_get(dirfd, database, STATX_CACHED, &attrs) < 0)
        return;
    mark_set(session.shm, session.run_id, &attrs, MARK_LMDB_LOCK);
    will_write_path(dirfd, database);
}

bool lmdb_has_opened(int fd, int dirfd, const char *path, int flags)
{
    unsigned char head[LMDB_HEADER_SIZE] = {0};
    struct attrs attrs;
    if ((flags & (O_ACCMODE | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC)) != (O_RDWR | O_CREAT) ||
        !has_no_outside_writer(dirfd, path) || SYS(SYS_pread64, fd, head, sizeof head, 0) < 0 ||
        !lmdb_is_header(head) || attrs_of_fd(fd, &attrs) < 0)
        return false;
    last_opened = attrs.id;
    return true;
}

bool lmdb_has_reopened(int flags, struct inode_id id)
{
    if ((flags & (O_ACCMODE | O_DSYNC | O_TRUNC)) != (O_WRONLY | O_DSYNC) ||
        !same_inode(id, last_opened))
        return false;
    last_opened = (struct inode_id){0};
    return true;
}
