/* Reading symbolic links. client/links.h decides. */
#include "client/deferred.h"
#include "client/links.h"
#include "client/observations.h"
#include "client/revert.h"
#include "preload/wrap.h"

#include <limits.h>
#include <string.h>

int wrap_access(const char *, int) __asm__("access");

WRAPPER(ssize_t, readlinkat, int dirfd, const char *path, char *target, size_t size)
{
    int early = deferred_readlink(dirfd, path);
    if (early != GOES_ON)
        return with_errno(early);
    struct lookup lookup = {.dirfd = dirfd, .path = path};
    long length = link_read(&lookup, target, size);
    if (length != -ENODATA)
        return with_errno(length);
    length = PASS(readlinkat, (dirfd, path, target, size),
                  SYS(SYS_readlinkat, dirfd, path, target, size));
    link_was_read(&lookup, length < 0 ? -errno : length);
    return length;
}

STAND_IN(ssize_t, readlink, const char *path, char *target, size_t size)
{
    return wrap_readlinkat(AT_FDCWD, path, target, size);
}

STAND_IN(ssize_t, __readlink_chk, const char *path, char *target, size_t size, size_t capacity)
{
    if (size > capacity)
        __chk_fail();
    return wrap_readlink(path, target, size);
}

/* libc's reads links out of the wrappers' sight. It is left with the paths that end in an error,
 * since its releases differ in what they do then. */
WRAPPER(char *, realpath, const char *path, char *resolved)
{
    char found[SHORT_PATH_MAX];
    int saved = errno;
    revert_if_named(path);
    bool is_found = path && attached() &&
                    links_resolve((struct resolver){wrap_readlink, wrap_access}, path, found);
    errno = saved;
    if (is_found)
        return resolved ? memcpy(resolved, found, strlen(found) + 1) : strdup(found);
    (void)deferred_reach(AT_FDCWD, path, 0);
    char *result = NEXT(realpath)(path, resolved);
    observe_lookup(AT_FDCWD, path, result ? 0 : -errno);
    return result;
}

STAND_IN(char *, __realpath_chk, const char *path, char *resolved, size_t capacity)
{
    if (capacity < PATH_MAX)
        __chk_fail();
    return wrap_realpath(path, resolved);
}

STAND_IN(char *, canonicalize_file_name, const char *path)
{
    return wrap_realpath(path, NULL);
}
