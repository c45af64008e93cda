/* Making, renaming, linking and removing names. */
#include "client/changes.h"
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

static int removed(const struct change *change, int result)
{
    remove_end(change, status_of(result));
    return result;
}

WRAPPER(int, unlinkat, int dirfd, const char *path, int flags)
{
    struct change change = remove_begin(dirfd, path);
    return removed(&change, NEXT(unlinkat)(dirfd, path, flags));
}

WRAPPER(int, unlink, const char *path)
{
    struct change change = remove_begin(AT_FDCWD, path);
    return removed(&change, PASS(unlink, (path), SYS(SYS_unlinkat, AT_FDCWD, path, 0)));
}

WRAPPER(int, rmdir, const char *path)
{
    struct change change = remove_begin(AT_FDCWD, path);
    return removed(&change, NEXT(rmdir)(path));
}

WRAPPER(int, remove, const char *path)
{
    struct change change = remove_begin(AT_FDCWD, path);
    return removed(&change, NEXT(remove)(path));
}

static int created(int dirfd, const char *path, int result)
{
    create_end(dirfd, path, status_of(result));
    return result;
}

WRAPPER(int, mkdirat, int dirfd, const char *path, mode_t mode)
{
    create_begin(dirfd, path);
    return created(dirfd, path, NEXT(mkdirat)(dirfd, path, mode));
}

WRAPPER(int, mkdir, const char *path, mode_t mode)
{
    create_begin(AT_FDCWD, path);
    return created(AT_FDCWD, path,
                   PASS(mkdir, (path, mode), SYS(SYS_mkdirat, AT_FDCWD, path, mode)));
}

WRAPPER(int, symlinkat, const char *target, int dirfd, const char *path)
{
    create_begin(dirfd, path);
    return created(dirfd, path, NEXT(symlinkat)(target, dirfd, path));
}

WRAPPER(int, symlink, const char *target, const char *path)
{
    create_begin(AT_FDCWD, path);
    return created(AT_FDCWD, path, NEXT(symlink)(target, path));
}
