/* Functions that list directories inside libc, out of the other wrappers' sight. */
#include "client/external.h"
#include "client/session.h"
#include "client/write_back.h"
#include "preload/scan.h"
#include "preload/tree_walk.h"
#include "preload/wrap.h"

#include <glob.h>
#include <stdlib.h>

typedef int comparer(const struct dirent **, const struct dirent **);

WRAPPER(int, scandirat, int dirfd, const char *path, struct dirent ***list, chooser *choose,
        comparer *compare)
{
    if (!attached())
        return NEXT(scandirat)(dirfd, path, list, choose, compare);
    int saved = errno;
    struct chosen chosen = {0};
    void *dir = open_dir_at(dirfd, path);
    if (!dir)
        return -1;
    int error = choose_entries(dir, choose, &chosen);
    (void)wrap_closedir(dir);
    if (error) {
        free_chosen(&chosen);
        return (int)with_errno(-error);
    }
    if (compare && chosen.count)
        qsort(chosen.entries, chosen.count, sizeof(struct dirent *),
              (int (*)(const void *, const void *))(any_function *)compare);
    *list = chosen.entries;
    errno = saved;
    return (int)chosen.count;
}
ALIAS(scandirat64, scandirat);

STAND_IN(int, scandir, const char *path, struct dirent ***list, chooser *choose, comparer *compare)
{
    return wrap_scandirat(AT_FDCWD, path, list, choose, compare);
}
ALIAS(scandir64, scandir);

static void close_dir(void *dir)
{
    (void)wrap_closedir(dir);
}

/* glob takes the functions that it is to list with. glibc 2.27 changed what it does, and keeps the
 * old one for programs that were built before. */
STAND_IN(int, glob, const char *pattern, int flags, any_function *on_error, glob_t *found)
{
    __typeof__(&wrap_glob) next = (__typeof__(&wrap_glob))symbol_for_caller(
        "glob", "GLIBC_2.27", __builtin_return_address(0));
    if (!found || flags & GLOB_ALTDIRFUNC || !attached())
        return next(pattern, flags, on_error, found);
    found->gl_opendir = wrap_opendir;
    found->gl_readdir = wrap_readdir;
    found->gl_closedir = close_dir;
    found->gl_stat = wrap_stat;
    found->gl_lstat = wrap_lstat;
    int status = next(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
    found->gl_flags &= ~GLOB_ALTDIRFUNC;
    return status;
}
ALIAS(glob64, glob);

/* With FTW_CHDIR it is left to libc, and whatever it finds then counts as input from outside. */
WRAPPER(int, nftw, const char *path, any_function *visitor, int most_open, int flags)
{
    if (attached() && !(flags & ~TREE_WALK_FLAGS))
        return walk_tree(path, (tree_visitor *)visitor, most_open, flags, false);
    write_back_lose_sight();
    opaque_call_begin();
    int status = NEXT(nftw)(path, visitor, most_open, flags);
    note_external_input();
    opaque_call_end();
    return status;
}
ALIAS(nftw64, nftw);

/* Its visitor has no use for the last argument. */
WRAPPER(int, ftw, const char *path, any_function *visitor, int most_open)
{
    return attached() ? walk_tree(path, (tree_visitor *)visitor, most_open, 0, true)
                      : NEXT(ftw)(path, visitor, most_open);
}
ALIAS(ftw64, ftw);

FORWARD(write_back_lose_sight(), void *, fts_open,
        (char *const *paths, int options, any_function *compare), (paths, options, compare))
ALIAS(fts64_open, fts_open);

/* Whatever these two find counts as input from outside. */
WRAPPER(void *, fts_read, void *walk)
{
    void *entry = NEXT(fts_read)(walk);
    note_external_input();
    return entry;
}
ALIAS(fts64_read, fts_read);

WRAPPER(void *, fts_children, void *walk, int options)
{
    void *entries = NEXT(fts_children)(walk, options);
    note_external_input();
    return entries;
}
ALIAS(fts64_children, fts_children);
