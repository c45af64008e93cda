/* open and its kin. client/open.h decides. */
#include "client/copies.h"
#include "client/deferred.h"
#include "client/observations.h"
#include "client/open.h"
#include "client/reopen.h"
#include "client/scouting.h"
#include "preload/wrap.h"
#include "sys/cleanup.h"

enum { BLANKS = 6 }; /* in the pattern of mkstemp */

DECLARE(int, openat, int, const char *, int, ...);

static int open_original(int dirfd, const char *path, int flags, mode_t mode)
{
    return PASS(openat, (dirfd, path, flags, mode), SYS(SYS_openat, dirfd, path, flags, mode));
}

/* Returns the descriptor or a negative errno. Its buffer stays off the stack of the real call. */
__attribute__((noinline)) static int open_copy(struct opening *opening, struct file *file)
{
    char path[SHORT_PATH_MAX];
    cancellation_point();
    copy_path(file, path);
    AUTO_CLOSE int opened = sys_open(path, opening->flags);
    int status = opening_take_copy(opening, file, opened);
    return status < 0 ? status : take_fd(&opened);
}

static int open_stored(int dirfd, const char *path, int flags, mode_t mode)
{
    struct opening opening;
    struct verdict verdict = decide_open(&opening, dirfd, path, flags);
    int copy = verdict.file ? open_copy(&opening, verdict.file) : -1;
    if (copy >= 0)
        return copy;
    if (opening.name || opening.is_missing)
        cancellation_point();
    if (opening.is_missing)
        return (int)with_errno(-ENOENT);
    int fd = reopen_from_store(&opening);
    if (fd < 0)
        fd = WITH_DESCRIPTORS(result < 0, open_original(dirfd, path, flags, mode));
    opening_end(&opening, status_of(fd));
    return fd;
}

static int open_any(int dirfd, const char *path, int flags, mode_t mode)
{
    if (path && (flags & O_ACCMODE) == O_RDONLY)
        scouting_chance(path);
    if (!attached())
        return open_original(dirfd, path, flags, mode);
    DEFER(deferred_open(dirfd, path, flags, mode, false));
    return deferral_made(&deferral, open_stored(dirfd, path, flags, mode));
}

STAND_IN(int, openat, int dirfd, const char *path, int flags, ...)
{
    return open_any(dirfd, path, flags, needs_mode(flags) ? ARGUMENT_AFTER(flags, mode_t) : 0);
}
ALIAS(openat64, openat);

STAND_IN(int, open, const char *path, int flags, ...)
{
    return open_any(AT_FDCWD, path, flags, needs_mode(flags) ? ARGUMENT_AFTER(flags, mode_t) : 0);
}
ALIAS(open64, open);
ALIAS(__open, open);
ALIAS(__open64, open);

/* The fortified forms. A call that lacks its mode is glibc's to abort. */
WRAPPER(int, __openat_2, int dirfd, const char *path, int flags)
{
    return needs_mode(flags) ? NEXT(__openat_2)(dirfd, path, flags)
                             : open_any(dirfd, path, flags, 0);
}
ALIAS(__openat64_2, __openat_2);

WRAPPER(int, __open_2, const char *path, int flags)
{
    return needs_mode(flags) ? NEXT(__open_2)(path, flags) : open_any(AT_FDCWD, path, flags, 0);
}
ALIAS(__open64_2, __open_2);

STAND_IN(int, creat, const char *path, mode_t mode)
{
    return open_any(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALIAS(creat64, creat);

/* Puts random letters in the place of a pattern's six X. Returns where, or NULL if it has none. */
static char *draw_name(char *pattern, int suffix)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    size_t length = strlen(pattern);
    char *blanks = suffix >= 0 && length >= BLANKS + (size_t)suffix
                       ? pattern + length - BLANKS - suffix
                       : NULL;
    if (!blanks || strspn(blanks, "X") < BLANKS)
        return NULL;
    uint64_t number = hash_mix(hash_mix(session.shm->token, now()), ++session.write_back->clock);
    for (size_t i = 0; i < BLANKS; i++, number /= sizeof letters - 1)
        blanks[i] = letters[number % (sizeof letters - 1)];
    return blanks;
}

static int open_unique(const char *path, int flags)
{
    flags = (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL;
    DEFER(deferred_open(AT_FDCWD, path, flags, 0600, true));
    return deferral_made(&deferral, open_stored(AT_FDCWD, path, flags, 0600));
}

/* A temporary file may stay open, and be written again, long after it has come to rest. Under
 * --write-back the name is drawn here, since libc would open it unseen. */
WRAPPER(int, mkostemps, char *pattern, int suffix, int flags)
{
    for (char *blanks; attached() && session.write_back && (blanks = draw_name(pattern, suffix));) {
        int fd = open_unique(pattern, flags);
        if (fd >= 0 || errno != EEXIST)
            return fd;
        memset(blanks, 'X', BLANKS);
    }
    entry_change_begin(AT_FDCWD, pattern, false);
    int fd = NEXT(mkostemps)(pattern, suffix, flags);
    note_opened(AT_FDCWD, pattern, O_RDWR | O_CREAT, status_of(fd));
    return fd;
}
ALIAS(mkostemps64, mkostemps);

STAND_IN(int, mkstemps, char *pattern, int suffix)
{
    return wrap_mkostemps(pattern, suffix, 0);
}
ALIAS(mkstemps64, mkstemps);

STAND_IN(int, mkostemp, char *pattern, int flags)
{
    return wrap_mkostemps(pattern, 0, flags);
}
ALIAS(mkostemp64, mkostemp);

STAND_IN(int, mkstemp, char *pattern)
{
    return wrap_mkostemps(pattern, 0, 0);
}
ALIAS(mkstemp64, mkstemp);
