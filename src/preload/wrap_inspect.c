/* Calls that would show that a descriptor is on a copy, and so revert it first. Those that take a
 * path also tell the job whether that exists. */
#include "client/external.h"
#include "client/observations.h"
#include "client/revert.h"
#include "client/validate.h"
#include "preload/wrap.h"

#include <unistd.h>

static long looked_up(int dirfd, const char *path, long result)
{
    observe_lookup(dirfd, path, status_of(result));
    return result;
}

static char *resolved_from(const char *path, char *resolved)
{
    observe_lookup(AT_FDCWD, path, resolved ? 0 : -errno);
    return resolved;
}

WRAPPER(int, fstatfs, int fd, void *out)
{
    (void)revert_to_origin(fd);
    return NEXT(fstatfs)(fd, out);
}
ALIAS(fstatfs64, fstatfs);

WRAPPER(int, fstatvfs, int fd, void *out)
{
    (void)revert_to_origin(fd);
    return NEXT(fstatvfs)(fd, out);
}
ALIAS(fstatvfs64, fstatvfs);

WRAPPER(long, fpathconf, int fd, int name)
{
    (void)revert_to_origin(fd);
    return NEXT(fpathconf)(fd, name);
}

WRAPPER(ssize_t, fgetxattr, int fd, const char *name, void *value, size_t size)
{
    (void)revert_to_origin(fd);
    return NEXT(fgetxattr)(fd, name, value, size);
}

WRAPPER(ssize_t, flistxattr, int fd, char *names, size_t size)
{
    (void)revert_to_origin(fd);
    return NEXT(flistxattr)(fd, names, size);
}

WRAPPER(ssize_t, readlinkat, int dirfd, const char *path, char *target, size_t size)
{
    revert_if_named(path);
    return looked_up(dirfd, path,
                     PASS(readlinkat, (dirfd, path, target, size),
                          SYS(SYS_readlinkat, dirfd, path, target, size)));
}

WRAPPER(ssize_t, readlink, const char *path, char *target, size_t size)
{
    revert_if_named(path);
    return looked_up(
        AT_FDCWD, path,
        PASS(readlink, (path, target, size), SYS(SYS_readlinkat, AT_FDCWD, path, target, size)));
}

STAND_IN(ssize_t, __readlink_chk, const char *path, char *target, size_t size, size_t room)
{
    if (size > room)
        __chk_fail();
    return wrap_readlink(path, target, size);
}

WRAPPER(char *, realpath, const char *path, char *resolved)
{
    revert_if_named(path);
    return resolved_from(path, NEXT(realpath)(path, resolved));
}

WRAPPER(char *, __realpath_chk, const char *path, char *resolved, size_t room)
{
    revert_if_named(path);
    return resolved_from(path, NEXT(__realpath_chk)(path, resolved, room));
}

WRAPPER(char *, canonicalize_file_name, const char *path)
{
    revert_if_named(path);
    return resolved_from(path, NEXT(canonicalize_file_name)(path));
}

WRAPPER(ssize_t, getxattr, const char *path, const char *name, void *value, size_t size)
{
    revert_if_named(path);
    return looked_up(AT_FDCWD, path, NEXT(getxattr)(path, name, value, size));
}

WRAPPER(ssize_t, listxattr, const char *path, char *names, size_t size)
{
    revert_if_named(path);
    return looked_up(AT_FDCWD, path, NEXT(listxattr)(path, names, size));
}

WRAPPER(int, statfs, const char *path, void *out)
{
    revert_if_named(path);
    return PASS(statfs, (path, out), SYS(SYS_statfs, path, out));
}
ALIAS(statfs64, statfs);

WRAPPER(int, statvfs, const char *path, void *out)
{
    revert_if_named(path);
    return NEXT(statvfs)(path, out);
}
ALIAS(statvfs64, statvfs);

WRAPPER(long, pathconf, const char *path, int name)
{
    revert_if_named(path);
    return NEXT(pathconf)(path, name);
}

WRAPPER(int, inotify_add_watch, int watcher, const char *path, uint32_t mask)
{
    revert_if_named(path);
    return NEXT(inotify_add_watch)(watcher, path, mask);
}

WRAPPER(int, chdir, const char *path)
{
    drop_negative_dentry(AT_FDCWD, path);
    if (external_input_matters()) /* afterwards the path would lead elsewhere */
        observe_lookup(AT_FDCWD, path, 0);
    int status = NEXT(chdir)(path);
    observe_lookup(AT_FDCWD, status == 0 ? "." : path, status_of(status));
    return status;
}
