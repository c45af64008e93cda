#include "backing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct handle {
    int fd;
    char path[];
};

int backing_root = -1;

static struct handle *handle_of(const struct fuse_file_info *file)
{
    return (struct handle *)(uintptr_t)file->fh;
}

const char *backing_name(const char *path)
{
    return path[1] ? path + 1 : ".";
}

int backing_open(const char *path, int flags, mode_t mode, struct fuse_file_info *file)
{
    int fd = openat(backing_root, backing_name(path), flags & ~O_DIRECT, mode);
    if (fd < 0)
        return -errno;

    size_t path_size = strlen(path) + 1;
    struct handle *handle = malloc(sizeof *handle + path_size);
    if (!handle) {
        close(fd);
        return -ENOMEM;
    }
    handle->fd = fd;
    memcpy(handle->path, path, path_size);
    file->fh = (uintptr_t)handle;
    return 0;
}

int backing_close(struct fuse_file_info *file)
{
    int status = result(close(backing_fd(file)));
    free(handle_of(file));
    return status;
}

int backing_fd(const struct fuse_file_info *file)
{
    return handle_of(file)->fd;
}

const char *backing_path(const struct fuse_file_info *file)
{
    return handle_of(file)->path;
}
