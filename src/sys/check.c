#include "sys/check.h"

#include "sys/cleanup.h"
#include "sys/path.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

int follow_cached(int dirfd, const char *path)
{
    enum { RESOLVE_FROM_CACHE = 0x20 }; /* RESOLVE_CACHED, from Linux 5.12 on */
    const uint64_t how[] = {O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, RESOLVE_FROM_CACHE};
    AUTO_CLOSE int fd = (int)SYS(NR_OPENAT2, dirfd, path, how, sizeof how);
    return fd < 0 ? fd : 0;
}

long times_asleep(void)
{
    struct rusage usage = {0};
    (void)SYS(SYS_getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* FUSE looks a name up again when its entry has run out, and the answer brings the attributes with
 * it. Forcing those as well would make two requests of one. So a plain stat is enough if the
 * directory is cached, the name is not, and the stat had to sleep. */
bool check_by_lookup(const char *path, struct attrs *out)
{
    char dir[SHORT_PATH_MAX];
    size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    if (length + sizeof "." > sizeof dir || follow_cached(AT_FDCWD, path) != -EAGAIN)
        return false;
    memcpy(dir, path, length);
    memcpy(dir + length, ".", sizeof ".");
    if (follow_cached(AT_FDCWD, dir) < 0 &&
        (attrs_of_client(AT_FDCWD, dir, 0, out) < 0 || follow_cached(AT_FDCWD, path) != -EAGAIN))
        return false;
    long before = times_asleep();
    return attrs_of_client(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, out) == 0 &&
           times_asleep() > before;
}

int attrs_check(fs_traits traits, const char *path, bool follow, bool may_open, struct attrs *out)
{
    if (traits & FS_COHERENT)
        return attrs_of_client(AT_FDCWD, path, follow ? 0 : AT_SYMLINK_NOFOLLOW, out);
    if (traits & FS_FUSE && !follow && check_by_lookup(path, out))
        return 0;
    return attrs_fresh(path, follow, may_open, out);
}

int attrs_check_fd(fs_traits traits, int fd, struct attrs *out)
{
    return attrs_of_client(fd, "", AT_EMPTY_PATH | (traits & FS_COHERENT ? 0 : STATX_FORCE), out);
}

/* NFS drops its negative entries when it sees that the directory has changed. FUSE looks a name up
 * again if it is about to be made. So this tries to link "/" to that name, which always fails. */
void negative_dentry_drop(const char *path)
{
    char missing[SHORT_PATH_MAX];
    struct attrs attrs;
    memcpy(missing, path, strlen(path) + 1);
    for (char *slash; (slash = strrchr(missing, '/')) && slash > missing;) {
        *slash = '\0';
        if (attrs_fresh(missing, true, true, &attrs) == 0) {
            *slash = '/';
            (void)SYS(SYS_linkat, AT_FDCWD, "/", AT_FDCWD, missing, 0);
            return;
        }
    }
}

/* A seek to the end takes the lock that a write holds. */
void await_fuse_writes(int fd)
{
    if (SYS(SYS_lseek, fd, 0, SEEK_END) > 0)
        (void)SYS(SYS_lseek, fd, 0, SEEK_SET);
}
