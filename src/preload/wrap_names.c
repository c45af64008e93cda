/* Making, renaming, linking and removing names. */
#include "client/changes.h"
#include "client/deferred.h"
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
    DEFER(deferred_rename(from_dir, from, to_dir, to, flags));
    struct naming naming;
    rename_begin(&naming, from_dir, from, to_dir, to, flags);
    return named(&naming, PASS(renameat2, (from_dir, from, to_dir, to, flags),
                               SYS(NR_RENAMEAT2, from_dir, from, to_dir, to, flags)));
}

WRAPPER(int, renameat, int from_dir, const char *from, int to_dir, const char *to)
{
    DEFER(deferred_rename(from_dir, from, to_dir, to, 0));
    struct naming naming;
    rename_begin(&naming, from_dir, from, to_dir, to, 0);
    return named(&naming, NEXT(renameat)(from_dir, from, to_dir, to));
}

WRAPPER(int, rename, const char *from, const char *to)
{
    DEFER(deferred_rename(AT_FDCWD, from, AT_FDCWD, to, 0));
    struct naming naming;
    rename_begin(&naming, AT_FDCWD, from, AT_FDCWD, to, 0);
    return named(&naming, NEXT(rename)(from, to));
}

WRAPPER(int, linkat, int from_dir, const char *from, int to_dir, const char *to, int flags)
{
    DEFER(direct_change(from_dir, from, flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW, to_dir,
                        to));
    struct naming naming;
    int status = link_begin(&naming, from_dir, from, to_dir, to, flags);
    if (status < 0)
        return (int)with_errno(status);
    return named(&naming, NEXT(linkat)(from_dir, from, to_dir, to, flags));
}

WRAPPER(int, link, const char *from, const char *to)
{
    DEFER(direct_change(AT_FDCWD, from, AT_SYMLINK_NOFOLLOW, AT_FDCWD, to));
    struct naming naming;
    (void)link_begin(&naming, AT_FDCWD, from, AT_FDCWD, to, 0); /* fails only on a descriptor */
    return named(&naming, NEXT(link)(from, to));
}

// NOLINTBEGIN(bugprone-macro-parentheses): `parameters` brings its own
#define REMOVER(name, parameters, dirfd, flags, call)                                              \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        DEFER(deferred_unlink(dirfd, path, flags));                                                \
        struct change change = remove_begin(dirfd, path);                                          \
        int result = (call);                                                                       \
        remove_end(&change, status_of(result));                                                    \
        return result;                                                                             \
    }

#define CREATOR(name, parameters, dirfd, decision, call)                                           \
    WRAPPER(int, name, UNPACK parameters)                                                          \
    {                                                                                              \
        DEFER(decision);                                                                           \
        entry_change_begin(dirfd, path, false);                                                    \
        int result = deferral_made(&deferral, call);                                               \
        create_end(dirfd, path, status_of(result));                                                \
        return result;                                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define DIRECTLY(dirfd) direct_change(dirfd, path, AT_SYMLINK_NOFOLLOW, 0, NULL)

REMOVER(unlinkat, (int dirfd, const char *path, int flags), dirfd, flags,
        NEXT(unlinkat)(dirfd, path, flags))
REMOVER(unlink, (const char *path), AT_FDCWD, 0,
        PASS(unlink, (path), SYS(SYS_unlinkat, AT_FDCWD, path, 0)))
REMOVER(rmdir, (const char *path), AT_FDCWD, AT_REMOVEDIR, NEXT(rmdir)(path))
REMOVER(remove, (const char *path), AT_FDCWD, 0, NEXT(remove)(path))

CREATOR(mkdirat, (int dirfd, const char *path, mode_t mode), dirfd,
        deferred_mkdir(dirfd, path, mode), NEXT(mkdirat)(dirfd, path, mode))
CREATOR(mkdir, (const char *path, mode_t mode), AT_FDCWD, deferred_mkdir(AT_FDCWD, path, mode),
        PASS(mkdir, (path, mode), SYS(SYS_mkdirat, AT_FDCWD, path, mode)))
CREATOR(symlinkat, (const char *target, int dirfd, const char *path), dirfd, DIRECTLY(dirfd),
        NEXT(symlinkat)(target, dirfd, path))
CREATOR(symlink, (const char *target, const char *path), AT_FDCWD, DIRECTLY(AT_FDCWD),
        NEXT(symlink)(target, path))
CREATOR(mknodat, (int dirfd, const char *path, mode_t mode, dev_t device), dirfd, DIRECTLY(dirfd),
        PASS(mknodat, (dirfd, path, mode, device), SYS(SYS_mknodat, dirfd, path, mode, device)))
CREATOR(mkfifoat, (int dirfd, const char *path, mode_t mode), dirfd, DIRECTLY(dirfd),
        NEXT(mkfifoat)(dirfd, path, mode))
CREATOR(mkfifo, (const char *path, mode_t mode), AT_FDCWD, DIRECTLY(AT_FDCWD),
        NEXT(mkfifo)(path, mode))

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
    int status = deferred_reach(AT_FDCWD, pattern, 0);
    if (status < 0) {
        errno = -status;
        return NULL;
    }
    entry_change_begin(AT_FDCWD, pattern, false);
    char *made = NEXT(mkdtemp)(pattern);
    if (made && writes_back())
        deferral_note_own(made);
    if (made)
        create_end(AT_FDCWD, made, 0);
    return made;
}

/* A Unix socket with a path is an entry in a directory. */
WRAPPER(int, bind, int socket, const struct sockaddr_un *address, socklen_t size)
{
    const size_t start = offsetof(struct sockaddr_un, sun_path);
    char path[sizeof address->sun_path + 1] = "";
    if (address && size > start && address->sun_family == AF_UNIX)
        memcpy(path, address->sun_path, min_u64(size, sizeof *address) - start);
    (void)deferred_reach(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);
    int status = NEXT(bind)(socket, address, size);
    if (status == 0 && *path)
        create_end(AT_FDCWD, path, 0);
    return status;
}
