#include "sys/attrs.h"

#include "sys/cleanup.h"
#include "sys/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <time.h>

enum {
    CLOCK_SKEW = 2 * SECOND,      /* how far a server's clock may lag, a fine tick included */
    FINE_TICK = 10 * MILLISECOND, /* the kernel stamps files with the time of its last tick */
    COARSE_TICK = SECOND,         /* for a file system whose timestamps are whole seconds */
};

_Static_assert(sizeof(struct kernel_statx) == 256, "the kernel writes this much");

static atomic_bool statx_missing; /* any thread sets it, relaxed: it only saves a call */

static struct timespec timespec_of(struct file_time stamp)
{
    return (struct timespec){.tv_sec = stamp.sec, .tv_nsec = stamp.nsec};
}

void attrs_from_stat(const struct stat *st, struct attrs *out)
{
    *out = (struct attrs){
        .id = {st->st_dev, st->st_ino},
        .size = (uint64_t)st->st_size,
        .blocks = (uint64_t)st->st_blocks,
        .mode = st->st_mode,
        .nlink = (uint32_t)st->st_nlink,
        .uid = st->st_uid,
        .gid = st->st_gid,
        .blksize = (uint32_t)st->st_blksize,
        .atime = file_time_of(st->st_atim),
        .ctime = file_time_of(st->st_ctim),
        .mtime = file_time_of(st->st_mtim),
    };
}

void attrs_from_statx(const struct kernel_statx *stx, struct attrs *out)
{
    *out = (struct attrs){
        .id = {device_of(stx->dev_major, stx->dev_minor), stx->ino},
        .size = stx->size,
        .blocks = stx->blocks,
        .attributes = stx->attributes,
        .attributes_mask = stx->attributes_mask,
        .mnt_id = stx->mnt_id,
        .mode = stx->mode,
        .nlink = stx->nlink,
        .uid = stx->uid,
        .gid = stx->gid,
        .blksize = stx->blksize,
        .mask = stx->mask & STATX_HELD_FIELDS,
        .atime = stx->atime,
        .btime = stx->btime,
        .ctime = stx->ctime,
        .mtime = stx->mtime,
    };
}

void attrs_to_stat(const struct attrs *attrs, struct stat *out)
{
    *out = (struct stat){
        .st_dev = attrs->id.dev,
        .st_ino = attrs->id.ino,
        .st_nlink = attrs->nlink,
        .st_mode = attrs->mode,
        .st_uid = attrs->uid,
        .st_gid = attrs->gid,
        .st_size = (off_t)attrs->size,
        .st_blksize = (blksize_t)attrs->blksize,
        .st_blocks = (blkcnt_t)attrs->blocks,
        .st_atim = timespec_of(attrs->atime),
        .st_mtim = timespec_of(attrs->mtime),
        .st_ctim = timespec_of(attrs->ctime),
    };
}

void attrs_to_statx(const struct attrs *attrs, struct kernel_statx *out)
{
    uint64_t dev = attrs->id.dev;
    *out = (struct kernel_statx){
        .mask = attrs->mask ? attrs->mask : STATX_BASIC_FIELDS,
        .blksize = attrs->blksize,
        .attributes = attrs->attributes,
        .nlink = attrs->nlink,
        .uid = attrs->uid,
        .gid = attrs->gid,
        .mode = (uint16_t)attrs->mode,
        .ino = attrs->id.ino,
        .size = attrs->size,
        .blocks = attrs->blocks,
        .attributes_mask = attrs->attributes_mask,
        .atime = attrs->atime,
        .btime = attrs->btime,
        .ctime = attrs->ctime,
        .mtime = attrs->mtime,
        .dev_major = (uint32_t)((dev >> 8 & 0xfff) | (dev >> 44) << 12),
        .dev_minor = (uint32_t)((dev & 0xff) | (dev >> 20 & 0xffffff) << 8),
        .mnt_id = attrs->mnt_id,
    };
}

/* -ENOSYS if the kernel, or a container's filter, does not know the call. */
static int try_statx(int dirfd, const char *path, int flags, unsigned fields, struct attrs *out)
{
    if (atomic_load_explicit(&statx_missing, memory_order_relaxed))
        return -ENOSYS;
    struct kernel_statx stx = {0};
    int status = (int)SYS(NR_STATX, dirfd, path, flags, fields, &stx);
    if (status == 0) {
        attrs_from_statx(&stx, out);
    } else if ((status == -ENOSYS || status == -EPERM) && SYS(NR_STATX, 0, NULL) != -EFAULT) {
        atomic_store_explicit(&statx_missing, true, memory_order_relaxed);
        return -ENOSYS;
    }
    return status;
}

static int get_fields(int dirfd, const char *path, int flags, unsigned fields, struct attrs *out)
{
    int status = try_statx(dirfd, path, flags, fields, out);
    if (status != -ENOSYS)
        return status;
    struct stat st = {0};
    status = (int)SYS(SYS_newfstatat, dirfd, path, &st, flags & ~(STATX_FORCE | STATX_CACHED));
    attrs_from_stat(&st, out);
    return status;
}

int attrs_get(int dirfd, const char *path, int flags, struct attrs *out)
{
    return get_fields(dirfd, path, flags, STATX_HELD_FIELDS, out);
}

int attrs_of_client(int dirfd, const char *path, int flags, struct attrs *out)
{
    return get_fields(dirfd, path, flags, STATX_VERSION_FIELDS, out);
}

int attrs_of_fd(int fd, struct attrs *out)
{
    return attrs_get(fd, "", AT_EMPTY_PATH | STATX_CACHED, out);
}

int attrs_fresh(const char *path, bool follow, bool may_open, struct attrs *out)
{
    int status = try_statx(AT_FDCWD, path, STATX_FORCE | (follow ? 0 : AT_SYMLINK_NOFOLLOW),
                           STATX_HELD_FIELDS, out);
    if (status != -ENOSYS || !may_open)
        return status;
    AUTO_CLOSE int fd =
        sys_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    return fd < 0 ? fd : attrs_of_fd(fd, out);
}

bool attrs_fresh_opens(void)
{
    return atomic_load_explicit(&statx_missing, memory_order_relaxed);
}

bool attrs_same_bytes(const struct attrs *a, const struct attrs *b)
{
    return a->size == b->size && same_file_time(a->mtime, b->mtime);
}

/* Owner, mode and link count are compared too, because sshfs has no ctime of its own. */
bool attrs_same_content(const struct attrs *a, const struct attrs *b)
{
    return a->id.dev == b->id.dev && attrs_same_bytes(a, b) && same_file_time(a->ctime, b->ctime) &&
           a->mode == b->mode && a->nlink == b->nlink && a->uid == b->uid && a->gid == b->gid;
}

bool attrs_same_version(const struct attrs *a, const struct attrs *b)
{
    return a->id.ino == b->id.ino && attrs_same_content(a, b);
}

int64_t file_time_age(struct file_time stamp)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    const int64_t limit = INT64_C(1) << 40; /* seconds; a timestamp can hold anything */
    int64_t sec = stamp.sec > limit ? limit : stamp.sec < -limit ? -limit : stamp.sec;
    return (now.tv_sec - sec) * SECOND + (now.tv_nsec - stamp.nsec) / 1000;
}

int64_t attrs_age(const struct attrs *attrs)
{
    int64_t modified = file_time_age(attrs->mtime);
    int64_t changed = file_time_age(attrs->ctime);
    return modified < changed ? modified : changed;
}

int64_t attrs_clock_error(const struct attrs *attrs, bool remote)
{
    return (remote ? CLOCK_SKEW : FINE_TICK) + (attrs->ctime.nsec ? 0 : COARSE_TICK);
}

bool attrs_are_old(const struct attrs *attrs)
{
    return attrs_age(attrs) > attrs_clock_error(attrs, true);
}

bool attrs_at_rest(const struct attrs *attrs)
{
    return S_ISREG(attrs->mode) && attrs->size > 0 && attrs_are_old(attrs);
}
