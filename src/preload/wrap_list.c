/* Listing folders. */
#include "preload/goback.h"
#include "preload/listening.h"
#include "preload/sightings.h"
#include "preload/trust.h"
#include "preload/wrap.h"

#include <dirent.h>

/* Listing /proc/self/fd comes before reading its links relative to it. */
WRAPPER(DIR *, opendir, const char *path)
{
    go_back_if_named(path);
    distrust_lack(AT_FDCWD, path);
    DIR *folder = NEXT(opendir)(path);
    saw_result(AT_FDCWD, path, folder ? 0 : errno);
    return folder;
}

/* libc asks the kernel for many entries at once. One that lies behind the last in its buffer is of
 * the same batch. */
WRAPPER(void *, readdir, DIR *folder)
{
    static _Thread_local struct {
        const DIR *folder;
        uintptr_t entry;
    } last;
    void *entry = NEXT(readdir)(folder);
    if (folder != last.folder || (uintptr_t)entry <= last.entry)
        saw_listing(dirfd(folder), "");
    last.folder = entry ? folder : NULL;
    last.entry = (uintptr_t)entry;
    return entry;
}
ALIAS(readdir64, readdir);

WRAPPER(int, readdir_r, DIR *folder, void *entry, void **result)
{
    int error = NEXT(readdir_r)(folder, entry, result);
    saw_listing(dirfd(folder), "");
    return error;
}
ALIAS(readdir64_r, readdir_r);

WRAPPER(ssize_t, getdents64, int fd, void *entries, size_t size)
{
    ssize_t got = PASS(getdents64, (fd, entries, size), SYS(SYS_getdents64, fd, entries, size));
    if (got >= 0)
        saw_listing(fd, "");
    return got;
}

WRAPPER(int, scandirat, int dirfd, const char *path, void *list, any_function *choose,
        any_function *compare)
{
    int count = NEXT(scandirat)(dirfd, path, list, choose, compare);
    if (count < 0)
        saw_result(dirfd, path, errno);
    else
        saw_listing(dirfd, path);
    return count;
}
ALIAS(scandirat64, scandirat);

STAND_IN(int, scandir, const char *path, void *list, any_function *choose, any_function *compare)
{
    return wrap_scandirat(AT_FDCWD, path, list, choose, compare);
}
ALIAS(scandir64, scandir);

/* The rest look at many folders inside libc, so whatever they find counts as news. */

/* glibc 2.27 changed what glob does, and keeps the old one for programs that were built before. */
STAND_IN(int, glob, const char *pattern, int flags, any_function *on_error, void *found)
{
    any_function *next = symbol_for_caller("glob", "GLIBC_2.27", __builtin_return_address(0));
    int status = ((__typeof__(&wrap_glob))next)(pattern, flags, on_error, found);
    hear();
    return status;
}
ALIAS(glob64, glob);

/* These two call the program back, which may open files meanwhile. */
WRAPPER(int, nftw, const char *path, any_function *visit, int most_open, int flags)
{
    deaf_call_begin();
    int status = NEXT(nftw)(path, visit, most_open, flags);
    hear();
    deaf_call_end();
    return status;
}
ALIAS(nftw64, nftw);

WRAPPER(int, ftw, const char *path, any_function *visit, int most_open)
{
    deaf_call_begin();
    int status = NEXT(ftw)(path, visit, most_open);
    hear();
    deaf_call_end();
    return status;
}
ALIAS(ftw64, ftw);

WRAPPER(void *, fts_read, void *walk)
{
    void *entry = NEXT(fts_read)(walk);
    hear();
    return entry;
}
ALIAS(fts64_read, fts_read);

WRAPPER(void *, fts_children, void *walk, int options)
{
    void *entries = NEXT(fts_children)(walk, options);
    hear();
    return entries;
}
ALIAS(fts64_children, fts_children);
