/* Listing a directory. client/listings.h decides. */
#include "client/deferred.h"
#include "client/listings.h"
#include "client/missing.h"
#include "client/observations.h"
#include "client/report.h"
#include "client/revert.h"
#include "preload/wrap.h"
#include "shm/saved_listing.h"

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
    if (with_errno(deferred_list(AT_FDCWD, path)) < 0)
        return NULL;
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
    DIR *dir = with_errno(deferred_list(fd, "")) < 0 ? NULL : NEXT(fdopendir)(fd);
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

DECLARE(struct dirent64 *, readdir, void *);

static struct dirent64 *next_entry(void *dir, struct dirent64 *copy)
{
    int fd = NEXT(dirfd)(dir);
    struct dirent64 *entry;
    while ((entry = listing_next(dir, fd, NEXT(readdir), copy)) && !deferred_shows(fd, entry))
        continue;
    return entry;
}

STAND_IN(struct dirent64 *, readdir, void *dir)
{
    return next_entry(dir, NULL);
}
ALIAS(readdir64, readdir);

STAND_IN(int, readdir_r, void *dir, struct dirent64 *entry, struct dirent64 **result)
{
    int saved = errno;
    errno = 0;
    *result = next_entry(dir, entry);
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
    (void)deferred_list(NEXT(dirfd)(dir), "");
    listing_rewind(dir, NEXT(dirfd)(dir));
    NEXT(rewinddir)(dir);
}

DECLARE(ssize_t, getdents64, int, void *, size_t);

static ssize_t read_entries(int fd, void *entries, size_t size)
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

/* Drops the entries that the job is not to see, and returns the size of the rest. */
static size_t keep_shown(int fd, char *entries, size_t size)
{
    size_t kept = 0;
    for (size_t at = 0, length; at < size; at += length) {
        length = entry_at(entries, at)->d_reclen;
        if (deferred_shows(fd, entry_at(entries, at))) {
            memmove(entries + kept, entries + at, length);
            kept += length;
        }
    }
    return kept;
}

STAND_IN(ssize_t, getdents64, int fd, void *entries, size_t size)
{
    if (!attached() || !session.write_back || (uintptr_t)entries % _Alignof(struct dirent64))
        return read_entries(fd, entries, size);
    ssize_t got = with_errno(deferred_list(fd, ""));
    size_t kept = 0;
    while (got >= 0 && !kept && (got = read_entries(fd, entries, size)) > 0)
        kept = keep_shown(fd, entries, (size_t)got);
    return got < 0 ? got : (ssize_t)kept;
}
