#include "client/copies.h"

#include "client/paths.h"
#include "client/session.h"
#include "sys/cleanup.h"
#include "sys/path.h"

#include <errno.h>
#include <string.h>

void copy_path(const struct file *file, char out[static SHORT_PATH_MAX])
{
    size_t length = strlen(session.shm->copies);
    memcpy(out, session.shm->copies, length + 1);
    out[length] = '/';
    key_format(file->key, out + length + 1);
}

/* The inode alone is not enough: an evicted copy's is given to the next file that is made. */
bool copy_matches(const struct file *file, const struct attrs *attrs)
{
    if (copy_id_of(attrs->id) != file_copy(file) || attrs->uid != session.uid ||
        !S_ISREG(attrs->mode))
        return false;
    return (!file->held_copy && file_state(file) != COPY_WHOLE) ||
           (copy_size_fits(&file->attrs, attrs->size) && attrs->mtime.sec == file->attrs.mtime.sec);
}

bool copy_is_at(const struct file *file, int fd)
{
    struct attrs attrs;
    return attrs_of_fd(fd, &attrs) == 0 && copy_matches(file, &attrs);
}

/* The kernel adds a word to the path of a file that has been removed. */
__attribute__((noinline)) static bool has_path_of_copy(const struct file *file, int fd)
{
    char found[SHORT_PATH_MAX], expected[SHORT_PATH_MAX];
    copy_path(file, expected);
    return path_from_fd(fd, found) == 0 && strncmp(found, expected, strlen(expected)) == 0;
}

bool copy_has_left(const struct file *file, int fd)
{
    struct attrs attrs;
    int status = attrs_of_fd(fd, &attrs);
    if (status < 0 || copy_matches(file, &attrs))
        return status == -EBADF;
    /* Either the copy has been damaged, or its inode has gone to another file. */
    return copy_id_of(attrs.id) != file_copy(file) || !has_path_of_copy(file, fd);
}

/* EPIPE and EFBIG come with a signal, which must not be raised twice. */
bool copy_failed(long result)
{
    return result < 0 && result != -EFAULT && result != -EINVAL && result != -EBADF &&
           result != -EINTR && result != -EAGAIN && result != -EPIPE && result != -EFBIG;
}

struct file *copy_identify(int fd, const struct attrs *attrs, struct file *out)
{
    char path[SHORT_PATH_MAX];
    struct key key;
    const char *name = attrs->mode == (S_IFREG | COPY_MODE_WHOLE) && path_from_fd(fd, path) == 0
                           ? path_below(path, session.shm->copies)
                           : NULL;
    if (!name || !*name || !key_parse(name + 1, &key))
        return NULL;
    for (uint32_t cursor = 0; file_next_of_key(session.shm, key, &cursor, out);)
        if (file_state(out) == COPY_WHOLE && copy_matches(out, attrs))
            return out;
    return NULL;
}

int copy_accept(struct file *file, int opened)
{
    if (opened == -EMFILE || opened == -ENFILE || opened == -ENOMEM)
        return opened;
    if (opened < 0 || !copy_is_at(file, opened))
        file_kill(file);
    return file_is_dead(file) ? -ESTALE : 0;
}

int copy_open(struct file *file, int flags)
{
    char path[SHORT_PATH_MAX];
    copy_path(file, path);
    AUTO_CLOSE int fd = sys_open(path, flags);
    int status = copy_accept(file, fd);
    return status < 0 ? status : take_fd(&fd);
}
