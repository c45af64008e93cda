/* Looking up, listing, opening and reading. */
#include "backing.h"
#include "faults.h"
#include "network.h"
#include "operations.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { NAMES_PER_REPLY = 256 };

static unsigned reported_block_size;
static bool hides_ctime;
static int read_log = -1;

int log_reads_to(const char *path)
{
    read_log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return read_log < 0 ? -1 : 0;
}

/* Fills `st` for `name` in `fd`, or for `fd` itself if the name is empty. */
static int attributes(int fd, const char *name, struct stat *st)
{
    if (fstatat(fd, name, st, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return -errno;
    if (hides_ctime)
        st->st_ctim = st->st_mtim;
    if (reported_block_size)
        st->st_blksize = (blksize_t)reported_block_size;
    return 0;
}

/* Attributes of an open file come free: they ride on the reply to the open or the write. */
static int fs_getattr(const char *path, struct stat *st, struct fuse_file_info *file)
{
    if (file)
        return attributes(backing_fd(file), "", st);
    network_round_trip(LOOKUP, 0);
    int fault = faults_apply(LOOKUP, path);
    return fault ? fault : attributes(backing_root, backing_name(path), st);
}

static int fs_readlink(const char *path, char *target, size_t size)
{
    network_round_trip(LOOKUP, 0);
    ssize_t length = readlinkat(backing_root, backing_name(path), target, size - 1);
    if (length < 0)
        return -errno;
    target[length] = '\0';
    return 0;
}

static int fs_open(const char *path, struct fuse_file_info *file)
{
    network_round_trip(OPEN, 0);
    int fault = faults_apply(OPEN, path);
    return fault ? fault : backing_open(path, file->flags, 0, file);
}

static int fs_read(UNUSED const char *path, char *data, size_t size, off_t offset,
                   struct fuse_file_info *file)
{
    int got = faults_apply(READ, backing_path(file));
    if (got == 0)
        got = result(pread(backing_fd(file), data, size, offset));
    if (got > 0 && read_log >= 0)
        dprintf(read_log, "%s %lld %d %s\n", file->flags & O_DIRECT ? "direct" : "paged",
                (long long)offset, got, backing_path(file));
    network_round_trip(READ, got > 0 ? (size_t)got : 0);
    return got;
}

static int fs_opendir(const char *path, struct fuse_file_info *file)
{
    return backing_open(path, O_RDONLY | O_DIRECTORY, 0, file);
}

static int fs_readdir(UNUSED const char *path, void *out, fuse_fill_dir_t fill, UNUSED off_t offset,
                      struct fuse_file_info *file, UNUSED enum fuse_readdir_flags flags)
{
    int fault = faults_apply(LIST, backing_path(file));
    if (fault)
        return fault;
    DIR *dir = fdopendir(openat(backing_fd(file), ".", O_RDONLY | O_DIRECTORY));
    if (!dir)
        return -errno;

    const struct dirent *entry;
    for (unsigned n = 0; (entry = readdir(dir)); n++) {
        struct stat st;
        if (n % NAMES_PER_REPLY == 0)
            network_round_trip(LIST, 0);
        if (attributes(dirfd(dir), entry->d_name, &st) == 0)
            fill(out, entry->d_name, &st, 0, FUSE_FILL_DIR_PLUS);
    }
    closedir(dir);
    return 0;
}

static int fs_release(UNUSED const char *path, struct fuse_file_info *file)
{
    return backing_close(file);
}

static int fs_statfs(UNUSED const char *path, struct statvfs *st)
{
    return result(fstatvfs(backing_root, st));
}

void add_reading(struct fuse_operations *operations, unsigned block_size, bool no_ctime)
{
    reported_block_size = block_size;
    hides_ctime = no_ctime;
    operations->getattr = fs_getattr;
    operations->readlink = fs_readlink;
    operations->open = fs_open;
    operations->read = fs_read;
    operations->release = fs_release;
    operations->opendir = fs_opendir;
    operations->readdir = fs_readdir;
    operations->releasedir = fs_release;
    operations->statfs = fs_statfs;
}
