/* Making, renaming, linking and removing names. */
#include "client/changes.h"
#include "client/observations.h"
#include "preload/wrap.h"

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
