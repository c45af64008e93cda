#include "preload/copies.h"

#include "board/sys.h"
#include "preload/session.h"

#include <errno.h>
#include <string.h>

void copy_path(const struct file *file, char out[static BOARD_PATH_MAX])
{
    size_t length = strlen(session.board->copies);
    memcpy(out, session.board->copies, length + 1);
    out[length] = '/';
    key_format(file->key, out + length + 1);
}

/* The inode alone is not enough: an evicted copy's is given to the next file that is made. */
bool copy_matches(const struct file *file, const struct attrs *attrs)
{
    if (!same_inode(attrs->id, file->copy) || attrs->uid != session.uid || !S_ISREG(attrs->mode))
        return false;
    return file->state != COPY_WHOLE ||
           (attrs->size == file->attrs.size && attrs->mtime.sec == file->attrs.mtime.sec);
}

bool copy_is_at(const struct file *file, int fd)
{
    struct attrs attrs;
    return attrs_of_fd(fd, &attrs) == 0 && copy_matches(file, &attrs);
}

bool copy_accept(struct file *file, int opened)
{
    if (opened == -EMFILE || opened == -ENFILE || opened == -ENOMEM)
        return false;
    if (opened < 0 || !copy_is_at(file, opened))
        file_kill(session.board, file);
    return !file->dead;
}

int copy_open(struct file *file, int flags)
{
    char path[BOARD_PATH_MAX];
    copy_path(file, path);
    int fd = sys_open(path, flags);
    if (copy_accept(file, fd))
        return fd;
    if (fd >= 0)
        sys_close(fd);
    return -1;
}
