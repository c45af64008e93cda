/* Making, renaming, linking and removing names. */
#include "client/changes.h"
#include "client/observations.h"
#include "preload/wrap.h"

#include <sys/socket.h>
#include <sys/un.h>

static int named(const struct naming *naming, int result)
{
    naming_end(naming, status_of(result));
    return result;
}

WRAPPER(int, renameat2, int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
    struct naming naming;
    rename_begin(&naming, from_dir, from, to_dir, to, flags);
    return named(&naming, PASS(renameat2, (from_dir, from, to_dir, to, flags),
                               SYS(NR_RENAMEAT2, from_dir, from, to_dir, to, flags)));
}

WRAPPER(int, renameat, int from_dir, const char *from, int to_dir, const char *to)
{
    struct naming naming;
    rename_begin(&naming, from_dir, from, to_dir, to, 0);
    return named(&naming, NEXT(renameat)(from_dir, from, to_dir, to));
}

WRAPPER(int, rename, const char *from, const char *to)
{
    struct naming naming;
    rename_begin(&naming, AT_FDCWD, from, AT_FDCWD, to, 0);
    return named(&naming, NEXT(rename)(from, to));
}

WRAPPER(int, linkat, int from_dir, const char *from, int to_dir, const char *to, int flags)
{
    struct naming naming;
    int status = link_begin(&naming, from_dir, from, to_dir, to, flags);
    if (status < 0)
        return (int)with_errno(status);
    return named(&naming, NEXT(linkat)(from_dir, from, to_dir, to, flags));
}

WRAPPER(int, link, const char *from, const char *to)
{
    struct naming naming;
    (void)link_begin(&naming, AT_FDCWD, from, AT_FDCWD, to, 0); /* fails only on a descriptor */
    return named(&naming, NEXT(link)(from, to));
}

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` brings its own
#define REMOVER(name, parameters, dirfd, call)                                                     \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        struct change change = remove_begin(dirfd, path);                                          \
        int result = (call);                                                                       \
        remove_end(&change, status_of(result));                                                    \
        return result;                                                                             \
    }

#define CREATOR(name, parameters, dirfd, call)                                                     \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        entry_change_begin(dirfd, path, false);                                                    \
        int result = (call);                                                                       \
        create_end(dirfd, path, status_of(result));                                                \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

REMOVER(unlinkat, (int dirfd, const char *path, int flags), dirfd,
        NEXT(unlinkat)(dirfd, path, flags))
REMOVER(unlink, (const char *path), AT_FDCWD,
        PASS(unlink, (path), SYS(SYS_unlinkat, AT_FDCWD, path, 0)))
REMOVER(rmdir, (const char *path), AT_FDCWD, NEXT(rmdir)(path))
REMOVER(remove, (const char *path), AT_FDCWD, NEXT(remove)(path))

CREATOR(mkdirat, (int dirfd, const char *path, mode_t mode), dirfd,
        NEXT(mkdirat)(dirfd, path, mode))
CREATOR(mkdir, (const char *path, mode_t mode), AT_FDCWD,
        PASS(mkdir, (path, mode), SYS(SYS_mkdirat, AT_FDCWD, path, mode)))
CREATOR(symlinkat, (const char *target, int dirfd, const char *path), dirfd,
        NEXT(symlinkat)(target, dirfd, path))
CREATOR(symlink, (const char *target, const char *path), AT_FDCWD, NEXT(symlink)(target, path))
CREATOR(mknodat, (int dirfd, const char *path, mode_t mode, dev_t device), dirfd,
        PASS(mknodat, (dirfd, path, mode, device), SYS(SYS_mknodat, dirfd, path, mode, device)))
CREATOR(mkfifoat, (int dirfd, const char *path, mode_t mode), dirfd,
        NEXT(mkfifoat)(dirfd, path, mode))
CREATOR(mkfifo, (const char *path, mode_t mode), AT_FDCWD, NEXT(mkfifo)(path, mode))

STAND_IN(int, mknod, const char *path, mode_t mode, dev_t device)
{
    return wrap_mknodat(AT_FDCWD, path, mode, device);
}

/* What programs built before glibc 2.33 call. */
STAND_IN(int, __xmknodat, int layout, int dirfd, const char *path, mode_t mode, const dev_t *device)
{
    return layout == 0 ? wrap_mknodat(dirfd, path, mode, *device) : (int)with_errno(-EINVAL);
}

STAND_IN(int, __xmknod, int layout, const char *path, mode_t mode, const dev_t *device)
{
    return wrap___xmknodat(layout, AT_FDCWD, path, mode, device);
}

WRAPPER(char *, mkdtemp, char *pattern)
{
    entry_change_begin(AT_FDCWD, pattern, false);
    char *made = NEXT(mkdtemp)(pattern);
    if (made)
        create_end(AT_FDCWD, made, 0);
    return made;
}

/* A Unix socket with a path is an entry in a directory. */
WRAPPER(int, bind, int socket, const struct sockaddr_un *address, socklen_t size)
{
    const size_t start = offsetof(struct sockaddr_un, sun_path);
    char path[sizeof address->sun_path + 1] = "";
    int status = NEXT(bind)(socket, address, size);
    if (status == 0 && size > start && address->sun_family == AF_UNIX && *address->sun_path)
        create_end(AT_FDCWD,
                   memcpy(path, address->sun_path, min_u64(size, sizeof *address) - start), 0);
    return status;
}
