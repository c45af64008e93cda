#include "sys/check.h"

#include "sys/path.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

/* Whether the kernel can follow `path` from what it has cached: 0, -EAGAIN if not, or another
 * error. It asks no server. */
static int follow_cached(const char *path)
{
    enum { RESOLVE_FROM_CACHE = 0x20 }; /* RESOLVE_CACHED, from Linux 5.12 on */
    const uint64_t how[] = {O_PATH | O_NOFOLLOW | O_CLOEXEC, 0, RESOLVE_FROM_CACHE};
    int fd = (int)SYS(NR_OPENAT2, AT_FDCWD, path, how, sizeof how);
    if (fd >= 0)
        sys_close(fd);
    return fd < 0 ? fd : 0;
}

static long times_asleep(void)
{
    struct rusage usage = {0};
    (void)SYS(SYS_getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* FUSE looks a name up again when its entry has run out, and the answer brings the attributes with
 * it. Forcing those as well would make two requests of one. So if the way to the name's directory
 * is cached, the name is not, and a look at it has had to wait, then that look was the check. */
static bool check_by_lookup(const char *path, struct attrs *out)
{
    char dir[SHORT_PATH_MAX];
    size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    if (length + sizeof "." > sizeof dir || follow_cached(path) != -EAGAIN)
        return false;
    memcpy(dir, path, length);
    memcpy(dir + length, ".", sizeof ".");
    if (follow_cached(dir) < 0)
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

/* NFS forgets when it sees that the directory has changed. FUSE looks again for a name that is
 * about to be made, and a link to the root directory is one that never can be. */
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
