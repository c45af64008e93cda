/* Listing a directory. client/listings.h decides. */
#include "client/listings.h"
#include "client/missing.h"
#include "client/observations.h"
#include "client/report.h"
#include "client/revert.h"
#include "preload/wrap.h"

DECLARE(DIR *, opendir, const char *);
DECLARE(int, closedir, DIR *);
DECLARE(int, dirfd, DIR *);

/* The DIR is made on a directory that is sure to be local and cheap to open. */
static DIR *opendir_on_copy(struct opening *opening, struct file *file)
{
    int saved = errno;
    DIR *dir = NEXT(opendir)(session.shm->copies);
    if (dir && !listing_take_copy(opening, file, NEXT(dirfd)(dir))) {
        (void)NEXT(closedir)(dir);
        dir = NULL;
    }
    errno = saved;
    return dir;
}

static DIR *opendir_original(const char *path)
{
    if (name_is_missing(AT_FDCWD, path)) {
        errno = ENOENT;
        return NULL;
    }
    usec_t began = clock_if_counting();
    DIR *dir = NEXT(opendir)(path);
    int status = dir ? 0 : -errno;
    struct attrs attrs;
    usec_t waited = began ? storage_wait(began, 0) : 0;
    if (dir)
        fd_forget(NEXT(dirfd)(dir));
    if (dir && (waited || debug_log_is_on()) && attrs_of_fd(NEXT(dirfd)(dir), &attrs) == 0)
        report_lookup("list", REASON_LISTING, about_path(AT_FDCWD, path), &attrs, waited);
    else if (!dir && status != -EFAULT)
        report_failed_lookup("list", AT_FDCWD, path, status, waited);
    observe_lookup(AT_FDCWD, path, status);
    return dir;
}

STAND_IN(DIR *, opendir, const char *path)
{
    if (!attached())
        return NEXT(opendir)(path);
    struct opening opening;
    struct verdict verdict = decide_opendir(&opening, path);
    DIR *dir = verdict.file ? opendir_on_copy(&opening, verdict.file) : NULL;
    dir = dir ? dir : opendir_original(path);
    if (dir)
        listing_begin(dir, NEXT(dirfd)(dir), path);
    return dir;
}

WRAPPER(DIR *, fdopendir, int fd)
{
    DIR *dir = NEXT(fdopendir)(fd);
    if (dir)
        listing_begin(dir, fd, NULL);
    return dir;
}

/* libc lets this one be given NULL. */
STAND_IN(int, closedir, DIR *dir)
{
    if (dir)
        listing_end(dir, NEXT(dirfd)(dir));
    return NEXT(closedir)(dir);
}

STAND_IN(int, dirfd, DIR *dir)
{
    int fd = NEXT(dirfd)(dir);
    return revert_to_origin(fd) < 0 ? (int)with_errno(-ESTALE) : fd;
}

WRAPPER(struct dirent64 *, readdir, void *dir)
{
    return listing_next(dir, NEXT(dirfd)(dir), NEXT(readdir), NULL);
}
ALIAS(readdir64, readdir);

STAND_IN(int, readdir_r, void *dir, struct dirent64 *entry, struct dirent64 **result)
{
    int saved = errno;
    errno = 0;
    *result = listing_next(dir, NEXT(dirfd)(dir), NEXT(readdir), entry);
    int error = errno;
    errno = saved;
    return error;
}
ALIAS(readdir64_r, readdir_r);

WRAPPER(long, telldir, DIR *dir)
{
    long offset;
    return listing_offset(dir, NEXT(dirfd)(dir), &offset) ? offset : NEXT(telldir)(dir);
}

WRAPPER(void, seekdir, DIR *dir, long offset)
{
    if (!listing_seek(dir, NEXT(dirfd)(dir), offset))
        NEXT(seekdir)(dir, offset);
}

WRAPPER(void, rewinddir, DIR *dir)
{
    listing_rewind(dir, NEXT(dirfd)(dir));
    NEXT(rewinddir)(dir);
}

WRAPPER(ssize_t, getdents64, int fd, void *entries, size_t size)
{
    long got = listing_read_at_once(fd, entries, size);
    if (got >= 0)
        return got;
    usec_t began = clock_if_counting();
    got = PASS(getdents64, (fd, entries, size), SYS(SYS_getdents64, fd, entries, size));
    if (got >= 0)
        listing_note_real_read(fd, began);
    return got;
}
