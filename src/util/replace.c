#include "util/replace.h"

#include "util/cleanup.h"
#include "util/links.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Follows only links in the last place, and stops with -EBUSY at one in /proc. Such a link stands
 * for an open file, which someone else may be writing to. */
static int visit_last(void *context, enum link_step step, const char *path, const char *rest)
{
    (void)context;
    if (step != STEP_FOLLOW)
        return *rest ? STEP_SKIP : 0;
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs system;
    return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC ? -EBUSY : 0;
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
    int dir_length = (int)(strrchr(path, '/') - path);
    if (snprintf(temporary, sizeof temporary, "%.*s/.hither-XXXXXX", dir_length, path) >= PATH_MAX)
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
    return walk_links(path, visit_last, NULL, target) == -EBUSY;
}

int replace_file(const char *path, const void *data, size_t size)
{
    if (!*path)
        return -ENOENT;
    /* This also lets the kernel refuse a stranger's link in a sticky directory. */
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return -errno;
    if (exists && !S_ISREG(status.st_mode))
        return write_in_place(path, data, size);

    char target[PATH_MAX];
    int error = walk_links(path, visit_last, NULL, target);
    if (error == -EBUSY)
        return write_in_place(path, data, size);
    return error && error != -ENOENT ? error : write_and_rename(target, data, size);
}
