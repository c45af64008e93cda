/* Getting and setting attributes. Twin trees differ in their inode numbers and ctimes, so those are
 * only compared within a tree. Access times are not promised. */
#include "step.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

enum { LONG_AGO = 1500000000 }; /* every mtime that is set on purpose lies before this */

static long describe(struct step *step, int result, const struct stat *st)
{
    if (result < 0)
        return result;
    step_note(step, "mode %o", st->st_mode);
    if (S_ISDIR(st->st_mode))
        step_note(step, "links %lu", (unsigned long)st->st_nlink);
    if (!S_ISREG(st->st_mode) && !S_ISLNK(st->st_mode))
        return result;
    step_note(step, "size %ld links %lu owner %u:%u block %ld", st->st_size,
              (unsigned long)st->st_nlink, st->st_uid, st->st_gid, (long)st->st_blksize);
    if (st->st_mtime < LONG_AGO)
        step_note(step, "mtime %ld.%09ld", st->st_mtime, st->st_mtim.tv_nsec);
    return result;
}

static long stat_by(struct step *step, int flags)
{
    const struct path *path = step->path;
    struct stat st;
    if (path->dirfd != AT_FDCWD)
        return describe(step, fstatat(path->dirfd, path->text, &st, flags), &st);
    return describe(step, flags ? lstat(path->text, &st) : stat(path->text, &st), &st);
}

static long do_stat(struct step *step)
{
    return stat_by(step, 0);
}

static long do_lstat(struct step *step)
{
    return stat_by(step, AT_SYMLINK_NOFOLLOW);
}

static long statx_by(struct step *step, int dirfd, const char *path, int flags)
{
    struct statx x = {0};
    int result = statx(dirfd, path, flags, STATX_BASIC_STATS, &x);
    return describe(step, result,
                    &(struct stat){.st_mode = x.stx_mode,
                                   .st_size = (off_t)x.stx_size,
                                   .st_nlink = x.stx_nlink,
                                   .st_uid = x.stx_uid,
                                   .st_gid = x.stx_gid,
                                   .st_blksize = (blksize_t)x.stx_blksize,
                                   .st_mtim = {x.stx_mtime.tv_sec, x.stx_mtime.tv_nsec}});
}

static long do_statx(struct step *step)
{
    return statx_by(step, step->path->dirfd, step->path->text, 0);
}

static long do_fstat(struct step *step)
{
    struct stat st;
    if (step_is(step, "statx"))
        return statx_by(step, step->fd[0], "", AT_EMPTY_PATH);
    return describe(step,
                    step_is(step, "fstatat") ? fstatat(step->fd[0], "", &st, AT_EMPTY_PATH)
                                             : fstat(step->fd[0], &st),
                    &st);
}

/* 0 if the descriptor and the path are of different files, 2 if they agree, and 1 otherwise. */
static long do_same(struct step *step)
{
    struct stat held, named;
    if (fstat(step->fd[0], &held) < 0 ||
        fstatat(step->path->dirfd, step->path->text, &named, 0) < 0)
        return -1;
    if (held.st_dev != named.st_dev || held.st_ino != named.st_ino)
        return 0;
    return 1 + (held.st_ctime == named.st_ctime && held.st_ctim.tv_nsec == named.st_ctim.tv_nsec);
}

static long do_access(struct step *step)
{
    const struct path *path = step->path;
    int mode = (int)step->number[0];
    return path->dirfd == AT_FDCWD ? access(path->text, mode)
                                   : faccessat(path->dirfd, path->text, mode, 0);
}

static long do_chmod(struct step *step)
{
    const struct path *path = step->path;
    mode_t mode = (mode_t)step->number[0];
    return path->dirfd == AT_FDCWD ? chmod(path->text, mode)
                                   : fchmodat(path->dirfd, path->text, mode, 0);
}

static long do_fchmod(struct step *step)
{
    return fchmod(step->fd[0], (mode_t)step->number[0]);
}

static long do_utimes(struct step *step)
{
    const struct path *path = step->path;
    long time = step->number[0];
    if (path->dirfd == AT_FDCWD)
        return utimes(path->text, (struct timeval[]){{time, 0}, {time, 0}});
    return utimensat(path->dirfd, path->text, (struct timespec[]){{time, 0}, {time, 0}}, 0);
}

static long do_lutimes(struct step *step)
{
    const struct timespec times[] = {{0, UTIME_OMIT}, {step->number[0], 2}};
    return utimensat(step->path->dirfd, step->path->text, times, AT_SYMLINK_NOFOLLOW);
}

static long do_futimens(struct step *step)
{
    return futimens(step->fd[0], (struct timespec[]){{0, UTIME_OMIT}, {step->number[0], 1}});
}

const struct operation attribute_operations[] = {
    {"stat", "p", 0, do_stat},          {"lstat", "p", 0, do_lstat},
    {"statx", "p", 0, do_statx},        {"fstat", "rw", 0, do_fstat},
    {"same", "rp", 0, do_same},         {"access", "pn", 0, do_access},
    {"chmod", "pn", 0, do_chmod},       {"fchmod", "rn", 0, do_fchmod},
    {"utimes", "pn", 0, do_utimes},     {"lutimes", "pn", 0, do_lutimes},
    {"futimens", "rn", 0, do_futimens}, {0},
};
