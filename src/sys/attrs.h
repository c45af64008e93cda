/* A file's attributes, how to get them, and when two sets of them are the same version. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* One of a file's timestamps, as the kernel's struct statx_timestamp. It is on the clock of whoever
 * serves the file, and is kept exact so that versions can be compared. */
struct file_time {
    int64_t sec;
    uint32_t nsec;
    uint32_t unused;
};

/* The kernel's struct statx, which old headers lack. */
struct kernel_statx {
    uint32_t mask, blksize;
    uint64_t attributes;
    uint32_t nlink, uid, gid;
    uint16_t mode, unused;
    uint64_t ino, size, blocks, attributes_mask;
    struct file_time atime, btime, ctime, mtime;
    uint32_t rdev_major, rdev_minor, dev_major, dev_minor;
    uint64_t mnt_id;
    uint64_t newer_fields[13];
};

enum {
    STATX_BASIC_FIELDS = 0x7ff,
    STATX_VERSION_FIELDS = 0x3df, /* those without the access time and the blocks */
    STATX_HELD_FIELDS = 0x1fff,   /* the basic ones, the birth time and the mount id */
    STATX_BIRTH_FIELD = 0x800,
    STATX_MOUNT_FIELD = 0x1000,
    STATX_FORCE = 0x2000,  /* AT_STATX_FORCE_SYNC */
    STATX_CACHED = 0x4000, /* AT_STATX_DONT_SYNC */
};

struct inode_id {
    uint64_t dev, ino;
};

/* What stat or statx says about a file. */
struct attrs {
    struct inode_id id;
    uint64_t size, blocks, attributes, attributes_mask, mnt_id;
    uint32_t mode, nlink, uid, gid, blksize;
    uint32_t mask; /* as statx gave it; 0 on a kernel without statx */
    struct file_time atime, btime, ctime, mtime;
};

/* As makedev, which is a function call in some versions of glibc. */
static inline uint64_t device_of(uint64_t major, uint64_t minor)
{
    return (major & 0xfff) << 8 | (major >> 12) << 44 | (minor & 0xff) | (minor >> 8) << 20;
}

static inline bool same_file_time(struct file_time a, struct file_time b)
{
    return a.sec == b.sec && a.nsec == b.nsec;
}

static inline int64_t nanoseconds_of(struct file_time stamp)
{
    return (int64_t)((uint64_t)stamp.sec * 1000000000 + stamp.nsec);
}

/* The reverse, for a time after 1970. */
static inline struct file_time file_time_at(int64_t nanoseconds)
{
    return (struct file_time){nanoseconds / 1000000000, (uint32_t)(nanoseconds % 1000000000), 0};
}

static inline struct file_time file_time_of(struct timespec time)
{
    return (struct file_time){time.tv_sec, (uint32_t)time.tv_nsec, 0};
}

static inline bool same_inode(struct inode_id a, struct inode_id b)
{
    return a.dev == b.dev && a.ino == b.ino;
}

/* As statx, with its AT_ flags and STATX_FORCE or STATX_CACHED. A kernel without statx ignores
 * those two. Returns 0 or a negative errno. */
int attrs_get(int dirfd, const char *path, int flags, struct attrs *out);

/* The same for the fields that tell versions apart, as fresh as a plain read would be. The file
 * system's client asks the server only if its cached attributes have run out, or if a process of
 * this node has written the file. */
int attrs_of_client(int dirfd, const char *path, int flags, struct attrs *out);

/* What the client already knows about an open file: no request goes to the server. */
int attrs_of_fd(int fd, struct attrs *out);

/* Asks the server. Without statx that takes an open and a close, which would drop the caller's
 * POSIX locks on the file, so it then fails with -ENOSYS unless `may_open`. */
int attrs_fresh(const char *path, bool follow, bool may_open, struct attrs *out);

/* Whether this kernel is known to have no statx, so that attrs_fresh needs to open. */
bool attrs_fresh_opens(void);

/* Whether size and mtime agree. */
bool attrs_same_bytes(const struct attrs *a, const struct attrs *b);

/* Whether nothing but the inode number and the access time may differ. */
bool attrs_same_content(const struct attrs *a, const struct attrs *b);

/* Whether the inode number agrees too. */
bool attrs_same_version(const struct attrs *a, const struct attrs *b);

/* Microseconds since the last change, or since a timestamp, by this node's clock. These are signed,
 * since the server's clock may be ahead. */
int64_t attrs_age(const struct attrs *attrs);
int64_t file_time_age(struct file_time stamp);

/* By how many microseconds the last change may be later than its timestamp says. */
int64_t attrs_clock_error(const struct attrs *attrs, bool remote);

/* Whether the last change is so old that the next is sure to move the timestamps. */
bool attrs_are_old(const struct attrs *attrs);

/* Whether that is so of a regular file with content. */
bool attrs_at_rest(const struct attrs *attrs);

/* Conversions from and to the kernel's structures. */
void attrs_from_stat(const struct stat *st, struct attrs *out);
void attrs_from_statx(const struct kernel_statx *stx, struct attrs *out);
void attrs_to_stat(const struct attrs *attrs, struct stat *out);
void attrs_to_statx(const struct attrs *attrs, struct kernel_statx *out);
