#include "util/files.h"

#include "util/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int make_each(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    char part[PATH_MAX];
    if (errno != ENOENT || !*path)
        return -errno;
    if (snprintf(part, sizeof part, "%s/", path) >= (int)sizeof part)
        return -ENAMETOOLONG;
    for (char *slash = part; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(part, mode) < 0 && errno != EEXIST)
            return -errno;
    }
    return 0;
}

int make_dirs(const char *path)
{
    return make_each(path, 0700);
}

int make_shared_dirs(const char *path)
{
    return make_each(path, 0777);
}

int write_all_at(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (written == 0 || (written < 0 && errno != EINTR))
            return written < 0 ? -errno : -EIO;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

int open_dir(int parent, const char *name, DIR **out)
{
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    *out = fd < 0 ? NULL : fdopendir(fd);
    if (!*out)
        return -errno;
    (void)take_fd(&fd); /* the stream has it now */
    return 0;
}

bool is_dot_or_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

ssize_t read_fully(int fd, void *data, size_t size)
{
    size_t done = 0;
    for (ssize_t got; done < size && (got = read(fd, (char *)data + done, size - done));) {
        if (got < 0 && errno != EINTR)
            return -errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

int copy_bytes(int from, int to)
{
    for (ssize_t sent; (sent = sendfile(to, from, NULL, (size_t)64 << 20));)
        if (sent < 0 && errno != EINTR)
            return -errno;
    return 0;
}

void close_open(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void close_from(int first, const int *kept, size_t count)
{
    AUTO_CLOSEDIR DIR *dir = opendir("/proc/self/fd");
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        bool stays = is_dot_or_dots(entry->d_name) || fd < first || fd == dirfd(dir);
        for (size_t i = 0; i < count; i++)
            stays |= kept[i] == fd;
        if (!stays)
            close(fd);
    }
}

int rename_to(int parent, const char *from, const char *to, bool may_replace)
{
    if (may_replace)
        return renameat(parent, from, parent, to) < 0 ? -errno : 0;
#ifdef SYS_renameat2
    enum { NO_REPLACE = 1 };
    if (syscall(SYS_renameat2, parent, from, parent, to, NO_REPLACE) == 0)
        return 0;
    if (errno != EINVAL && errno != ENOSYS && errno != EPERM && errno != ENOTSUP)
        return -errno;
#endif
    if (linkat(parent, from, parent, to, 0) == 0)
        return unlinkat(parent, from, 0) < 0 ? -errno : 0;
    struct stat st;
    if (errno == EEXIST || fstatat(parent, to, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return -EEXIST;
    return renameat(parent, from, parent, to) < 0 ? -errno : 0;
}

int sync_open_dir(int fd)
{
    return fsync(fd) < 0 && errno != EINVAL && errno != ENOTSUP && errno != ENOSYS ? -errno : 0;
}

int sync_dir(int parent, const char *name)
{
    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? sync_open_dir(fd) : errno == EACCES ? 0 : -errno;
}
