/* Calls that would show that a descriptor is on a copy, and so revert it first. Those that take a
 * path also tell the job whether that exists. */
#include "client/deferred.h"
#include "client/external.h"
#include "client/observations.h"
#include "client/report.h"
#include "client/revert.h"
#include "client/validate.h"
#include "preload/wrap.h"

/* Before a call that only the storage can answer. */
static void will_inspect(const char *path)
{
    (void)deferred_reach(AT_FDCWD, path, 0);
    revert_if_named(path);
}

static long looked_up(int dirfd, const char *path, long result)
{
    observe_lookup(dirfd, path, result < 0 ? -errno : 0);
    return result;
}

FORWARD(revert_to_origin(fd), int, fstatfs, (int fd, void *out), (fd, out))
ALIAS(fstatfs64, fstatfs);
FORWARD(revert_to_origin(fd), int, fstatvfs, (int fd, void *out), (fd, out))
ALIAS(fstatvfs64, fstatvfs);
FORWARD(revert_to_origin(fd), long, fpathconf, (int fd, int name), (fd, name))
FORWARD(revert_to_origin(fd), ssize_t, fgetxattr,
        (int fd, const char *name, void *value, size_t size), (fd, name, value, size))
FORWARD(revert_to_origin(fd), ssize_t, flistxattr, (int fd, char *names, size_t size),
        (fd, names, size))

static void report_xattr(const char *path, int status, usec_t began)
{
    if (began && path && status != -EFAULT)
        report_lookup_by_path("xattr", REASON_XATTR, about_path(AT_FDCWD, path),
                              storage_wait(began, 0));
}

/* The result of a real `call` that reads the extended attributes of `path`, which is timed. */
#define XATTR(call)                                                                                \
    __extension__({                                                                                \
        usec_t began = clock_if_counting();                                                        \
        ssize_t length = call;                                                                     \
        report_xattr(path, length < 0 ? -errno : 0, began);                                        \
        length;                                                                                    \
    })

WRAPPER(ssize_t, getxattr, const char *path, const char *name, void *value, size_t size)
{
    will_inspect(path);
    return looked_up(AT_FDCWD, path, XATTR(NEXT(getxattr)(path, name, value, size)));
}

WRAPPER(ssize_t, listxattr, const char *path, char *names, size_t size)
{
    will_inspect(path);
    return looked_up(AT_FDCWD, path, XATTR(NEXT(listxattr)(path, names, size)));
}

WRAPPER(ssize_t, lgetxattr, const char *path, const char *name, void *value, size_t size)
{
    (void)deferred_reach(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
    return XATTR(NEXT(lgetxattr)(path, name, value, size));
}

WRAPPER(ssize_t, llistxattr, const char *path, char *names, size_t size)
{
    (void)deferred_reach(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
    return XATTR(NEXT(llistxattr)(path, names, size));
}

WRAPPER(int, statfs, const char *path, void *out)
{
    will_inspect(path);
    return PASS(statfs, (path, out), SYS(SYS_statfs, path, out));
}
ALIAS(statfs64, statfs);

FORWARD(will_inspect(path), int, statvfs, (const char *path, void *out), (path, out))
ALIAS(statvfs64, statvfs);
FORWARD(will_inspect(path), long, pathconf, (const char *path, int name), (path, name))
FORWARD(will_inspect(path), int, inotify_add_watch, (int watcher, const char *path, uint32_t mask),
        (watcher, path, mask))

FORWARD(will_inspect(path), key_t, ftok, (const char *path, int project), (path, project))

WRAPPER(int, chdir, const char *path)
{
    int early = deferred_reach(AT_FDCWD, path, 0);
    if (early < 0)
        return (int)with_errno(early);
    drop_negative_dentry(AT_FDCWD, path);
    if (external_input_matters()) /* afterwards the path would lead elsewhere */
        observe_lookup(AT_FDCWD, path, 0);
    int status = NEXT(chdir)(path);
    observe_lookup(AT_FDCWD, status == 0 ? "." : path, status_of(status));
    return status;
}
