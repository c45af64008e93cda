/* Making, renaming, linking and removing names. */
#include "client/changes.h"
#include "client/observations.h"
#include "client/output.h"
#include "client/paths.h"
#include "client/sharing.h"
#include "preload/wrap.h"
#include "shm/moves.h"

#include <unistd.h>

enum { NOREPLACE = 1, EXCHANGE = 2 }; /* the flags of renameat2 */

/* A change that gives something a new name, which holders of its copies may have to follow. */
struct naming {
    struct change source, target;
    bool followed;
    bool is_exclusive; /* it fails if the new name is taken */
    char from[SHORT_PATH_MAX];
};

static int naming_begin(struct naming *naming, enum change_kind kind, int dirfd, const char *path,
                        int flags)
{
    const struct change *source = &naming->source;
    int status = change_begin(&naming->source, kind, dirfd, path, flags);
    naming->target = (struct change){0};
    naming->is_exclusive = true;
    naming->followed =
        source->remote && session.shm->files.used > 1 &&
        (source->type == S_IFDIR || file_next_of_inode(session.shm, source->id, NULL)) &&
        path_resolve(dirfd, path, naming->from);
    return status;
}

static void rename_begin(struct naming *naming, int from_dir, const char *from, int to_dir,
                         const char *to, unsigned flags)
{
    (void)naming_begin(naming, CHANGE_MOVE, from_dir, from ? from : "", AT_SYMLINK_NOFOLLOW);
    (void)change_begin(&naming->target, flags & EXCHANGE ? CHANGE_MOVE : CHANGE_REMOVE, to_dir,
                       to ? to : "", AT_SYMLINK_NOFOLLOW);
    naming->is_exclusive = flags & NOREPLACE;
    entry_change_begin(from_dir, from, true);
    entry_change_begin(to_dir, to, false);
}

static int naming_end(const struct naming *naming, int to_dir, const char *to, int status)
{
    char resolved[SHORT_PATH_MAX];
    if (status == 0 && naming->followed && path_resolve(to_dir, to, resolved)) {
        move_record(session.shm, naming->from, resolved);
        if (naming->target.kind == CHANGE_MOVE)
            move_record(session.shm, resolved, naming->from);
    }
    change_end(&naming->source);
    change_end(&naming->target);
    int error = status < 0 ? errno : 0;
    if (error || naming->source.kind == CHANGE_MOVE)
        entry_change_end(naming->source.dirfd, naming->source.path, false,
                         error && error != ENOENT ? EEXIST : error);
    if (!error || error == EEXIST || error == ENOTEMPTY)
        entry_change_end(to_dir, to, naming->is_exclusive, error);
    if (!error)
        output_named(to_dir, to);
    return status;
}

WRAPPER(int, renameat2, int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
    struct naming naming;
    rename_begin(&naming, from_dir, from, to_dir, to, flags);
    return naming_end(&naming, to_dir, to,
                      PASS(renameat2, (from_dir, from, to_dir, to, flags),
                           SYS(NR_RENAMEAT2, from_dir, from, to_dir, to, flags)));
}

WRAPPER(int, renameat, int from_dir, const char *from, int to_dir, const char *to)
{
    struct naming naming;
    rename_begin(&naming, from_dir, from, to_dir, to, 0);
    return naming_end(&naming, to_dir, to, NEXT(renameat)(from_dir, from, to_dir, to));
}

WRAPPER(int, rename, const char *from, const char *to)
{
    struct naming naming;
    rename_begin(&naming, AT_FDCWD, from, AT_FDCWD, to, 0);
    return naming_end(&naming, AT_FDCWD, to, NEXT(rename)(from, to));
}

WRAPPER(int, linkat, int from_dir, const char *from, int to_dir, const char *to, int flags)
{
    struct naming naming;
    int how = (flags & AT_EMPTY_PATH) | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
    int status = naming_begin(&naming, CHANGE_TIMES, from_dir, from ? from : "", how);
    if (status < 0)
        return (int)with_errno(-ENOENT);
    entry_change_begin(to_dir, to, false);
    return naming_end(&naming, to_dir, to, NEXT(linkat)(from_dir, from, to_dir, to, flags));
}

WRAPPER(int, link, const char *from, const char *to)
{
    struct naming naming;
    (void)naming_begin(&naming, CHANGE_TIMES, AT_FDCWD, from ? from : "", AT_SYMLINK_NOFOLLOW);
    entry_change_begin(AT_FDCWD, to, false);
    return naming_end(&naming, AT_FDCWD, to, NEXT(link)(from, to));
}

static struct change removing(int dirfd, const char *path)
{
    struct change change;
    (void)change_begin(&change, CHANGE_REMOVE, dirfd, path ? path : "", AT_SYMLINK_NOFOLLOW);
    entry_change_begin(dirfd, path, true);
    return change;
}

static int removed(const struct change *change, int status)
{
    change_end(change);
    sharing_unlinked();
    entry_change_end(change->dirfd, change->path, false, status < 0 ? errno : 0);
    return status;
}

WRAPPER(int, unlinkat, int dirfd, const char *path, int flags)
{
    struct change change = removing(dirfd, path);
    return removed(&change, NEXT(unlinkat)(dirfd, path, flags));
}

WRAPPER(int, unlink, const char *path)
{
    struct change change = removing(AT_FDCWD, path);
    return removed(&change, PASS(unlink, (path), SYS(SYS_unlinkat, AT_FDCWD, path, 0)));
}

WRAPPER(int, rmdir, const char *path)
{
    struct change change = removing(AT_FDCWD, path);
    return removed(&change, NEXT(rmdir)(path));
}

WRAPPER(int, remove, const char *path)
{
    struct change change = removing(AT_FDCWD, path);
    return removed(&change, NEXT(remove)(path));
}

/* These fail if the name is taken, which makes them serve as locks. */
static int made(int dirfd, const char *path, int status)
{
    entry_change_end(dirfd, path, true, status < 0 ? errno : 0);
    if (status == 0)
        output_named(dirfd, path);
    return status;
}

WRAPPER(int, mkdirat, int dirfd, const char *path, mode_t mode)
{
    entry_change_begin(dirfd, path, false);
    return made(dirfd, path, NEXT(mkdirat)(dirfd, path, mode));
}

WRAPPER(int, mkdir, const char *path, mode_t mode)
{
    entry_change_begin(AT_FDCWD, path, false);
    return made(AT_FDCWD, path, PASS(mkdir, (path, mode), SYS(SYS_mkdirat, AT_FDCWD, path, mode)));
}

WRAPPER(int, symlinkat, const char *target, int dirfd, const char *path)
{
    entry_change_begin(dirfd, path, false);
    return made(dirfd, path, NEXT(symlinkat)(target, dirfd, path));
}

WRAPPER(int, symlink, const char *target, const char *path)
{
    entry_change_begin(AT_FDCWD, path, false);
    return made(AT_FDCWD, path, NEXT(symlink)(target, path));
}
