/* Listing directories. A listing always goes to the storage, and may be input from outside. */
#include "client/external.h"
#include "client/observations.h"
#include "client/report.h"
#include "client/revert.h"
#include "client/validate.h"
#include "preload/wrap.h"

#include <dirent.h>

/* Reports a call on the open directory `fd`, which has this `path` unless that is NULL. */
static void report_dir(int fd, const char *path, usec_t began)
{
    struct attrs attrs;
    usec_t waited = began ? storage_wait(began, 0) : 0;
    if (began && (waited || debug_log_is_on()) && attrs_of_fd(fd, &attrs) == 0)
        report_lookup("list", REASON_LISTING, path ? about_path(AT_FDCWD, path) : about_fd(fd),
                      &attrs, waited);
}

/* The same for a call that has left nothing open. `status` is 0 or a negative errno. */
static void report_path(int dirfd, const char *path, int status, usec_t began)
{
    if (began && path && status != -EFAULT)
        report_lookup_by_path("list", status ? why_failed(status) : REASON_LISTING,
                              about_path(dirfd, path), storage_wait(began, 0));
}

/* A program that lists /proc/self/fd goes on to read its links, which must not show copies. */
WRAPPER(DIR *, opendir, const char *path)
{
    revert_if_named(path);
    drop_negative_dentry(AT_FDCWD, path);
    usec_t began = clock_if_counting();
    DIR *dir = NEXT(opendir)(path);
    if (dir)
        report_dir(dirfd(dir), path, began);
    else
        report_path(AT_FDCWD, path, -errno, began);
    observe_lookup(AT_FDCWD, path, dir ? 0 : -errno);
    return dir;
}

/* libc asks the kernel for many entries at once. One that lies behind the last in its buffer is of
 * the same batch. */
WRAPPER(void *, readdir, DIR *dir)
{
    static _Thread_local struct {
        const DIR *dir;
        uintptr_t entry;
    } last;
    usec_t began = clock_if_counting();
    void *entry = NEXT(readdir)(dir);
    if (dir != last.dir || (uintptr_t)entry <= last.entry) {
        report_dir(dirfd(dir), NULL, began);
        observe_listing(dirfd(dir), "");
    }
    last.dir = entry ? dir : NULL;
    last.entry = (uintptr_t)entry;
    return entry;
}
ALIAS(readdir64, readdir);

WRAPPER(int, readdir_r, DIR *dir, void *entry, void **result)
{
    int error = NEXT(readdir_r)(dir, entry, result);
    observe_listing(dirfd(dir), "");
    return error;
}
ALIAS(readdir64_r, readdir_r);

WRAPPER(ssize_t, getdents64, int fd, void *entries, size_t size)
{
    usec_t began = clock_if_counting();
    ssize_t got = PASS(getdents64, (fd, entries, size), SYS(SYS_getdents64, fd, entries, size));
    if (got >= 0) {
        report_dir(fd, NULL, began);
        observe_listing(fd, "");
    }
    return got;
}

WRAPPER(int, scandirat, int dirfd, const char *path, void *list, any_function *choose,
        any_function *compare)
{
    usec_t began = clock_if_counting();
    int count = NEXT(scandirat)(dirfd, path, list, choose, compare);
    report_path(dirfd, path, count < 0 ? -errno : 0, began);
    if (count < 0)
        observe_lookup(dirfd, path, -errno);
    else
        observe_listing(dirfd, path);
    return count;
}
ALIAS(scandirat64, scandirat);

STAND_IN(int, scandir, const char *path, void *list, any_function *choose, any_function *compare)
{
    return wrap_scandirat(AT_FDCWD, path, list, choose, compare);
}
ALIAS(scandir64, scandir);

/* The rest look at many directories inside libc, so whatever they find counts as input from
 * outside. */

/* glibc 2.27 changed what glob does, and keeps the old one for programs that were built before. */
STAND_IN(int, glob, const char *pattern, int flags, any_function *on_error, void *found)
{
    any_function *next = symbol_for_caller("glob", "GLIBC_2.27", __builtin_return_address(0));
    usec_t began = clock_if_counting();
    int status = ((__typeof__(&wrap_glob))next)(pattern, flags, on_error, found);
    report_path(AT_FDCWD, pattern, 0, began);
    note_external_input();
    return status;
}
ALIAS(glob64, glob);

/* These two call the program back, which may open files meanwhile. */
WRAPPER(int, nftw, const char *path, any_function *visit, int most_open, int flags)
{
    opaque_call_begin();
    int status = NEXT(nftw)(path, visit, most_open, flags);
    note_external_input();
    opaque_call_end();
    return status;
}
ALIAS(nftw64, nftw);

WRAPPER(int, ftw, const char *path, any_function *visit, int most_open)
{
    opaque_call_begin();
    int status = NEXT(ftw)(path, visit, most_open);
    note_external_input();
    opaque_call_end();
    return status;
}
ALIAS(ftw64, ftw);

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
