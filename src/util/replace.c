#include "util/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

/* Puts `name` in the place of the last part of `path`. False if that is too long. */
static bool set_name(char path[static PATH_MAX], const char *name)
{
    const char *slash = strrchr(path, '/');
    size_t kept = slash && *name != '/' ? (size_t)(slash + 1 - path) : 0;
    return (size_t)snprintf(path + kept, PATH_MAX - kept, "%s", name) < PATH_MAX - kept;
}

/* A link in /proc stands for an open file, which someone else may be writing to. */
static bool is_in_proc(const char *link)
{
    int fd = open(link, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct statfs system;
    bool found = fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    close(fd);
    return found;
}

/* Follows `path` to a name that need not exist yet. Returns 0, a negative errno, or 1 if it leads
 * to an open file rather than a name. */
static int follow_links(char path[static PATH_MAX])
{
    for (int links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return 0;
        if (is_in_proc(path))
            return 1;
        target[length] = '\0';
        if (!set_name(path, target))
            return -ENAMETOOLONG;
    }
    return -ELOOP;
}

static int write_and_close(int fd, const char *data, size_t size)
{
    int error = 0;
    for (size_t done = 0; done < size && !error;) {
        ssize_t written = write(fd, data + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            error = written ? -errno : -EIO;
    }
    /* NFS reports a full disk only here. */
    return close(fd) < 0 && !error ? -errno : error;
}

static int write_in_place(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? -errno : write_and_close(fd, data, size);
}

static int write_and_rename(const char *path, const void *data, size_t size)
{
    char temporary[PATH_MAX];
    snprintf(temporary, sizeof temporary, "%s", path);
    if (!set_name(temporary, ".hither-XXXXXX"))
        return -ENAMETOOLONG;
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = write_and_close(fd, data, size);
    if (!error && rename(temporary, path) < 0)
        error = -errno;
    if (error)
        unlink(temporary);
    return error;
}

bool is_open_file(const char *path)
{
    char target[PATH_MAX];
    snprintf(target, sizeof target, "%s", path);
    return follow_links(target) == 1;
}

int replace_file(const char *path, const void *data, size_t size)
{
    /* This also lets the kernel refuse a stranger's link in a sticky directory. */
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return -errno;
    if (exists && !S_ISREG(status.st_mode))
        return write_in_place(path, data, size);

    char target[PATH_MAX];
    snprintf(target, sizeof target, "%s", path);
    int result = follow_links(target);
    if (result < 0)
        return result;
    return result ? write_in_place(path, data, size) : write_and_rename(target, data, size);
}
