/* Writing, and changing names and attributes. */
#include "backing.h"
#include "faults.h"
#include "network.h"
#include "operations.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Pays for a change of `path`, or of `file` if that is given. Returns 0 or an injected error. */
static int begin_change(const char *path, const struct fuse_file_info *file)
{
    network_round_trip(CHANGE, 0);
    return faults_apply(CHANGE, file ? backing_path(file) : path);
}

static int fs_create(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fault = begin_change(path, NULL);
    return fault ? fault : backing_open(path, file->flags, mode, file);
}

static int fs_write(UNUSED const char *path, const char *data, size_t size, off_t offset,
                    struct fuse_file_info *file)
{
    network_round_trip(WRITE, size);
    int fault = faults_apply(WRITE, backing_path(file));
    return fault ? fault : result(pwrite(backing_fd(file), data, size, offset));
}

static int fs_fsync(const char *path, UNUSED int data_only, struct fuse_file_info *file)
{
    return begin_change(path, file);
}

/* A close costs nothing, but may fail. */
static int fs_flush(UNUSED const char *path, struct fuse_file_info *file)
{
    return faults_apply(CLOSE, backing_path(file));
}

static int fs_truncate(const char *path, off_t size, struct fuse_file_info *file)
{
    int fault = begin_change(path, file);
    if (fault)
        return fault;
    int fd = file ? dup(backing_fd(file)) : openat(backing_root, backing_name(path), O_WRONLY);
    if (fd < 0)
        return -errno;
    int status = result(ftruncate(fd, size));
    close(fd);
    return status;
}

static int fs_mkdir(const char *path, mode_t mode)
{
    int fault = begin_change(path, NULL);
    return fault ? fault : result(mkdirat(backing_root, backing_name(path), mode));
}

static int fs_rmdir(const char *path)
{
    int fault = begin_change(path, NULL);
    return fault ? fault : result(unlinkat(backing_root, backing_name(path), AT_REMOVEDIR));
}

static int fs_unlink(const char *path)
{
    int fault = begin_change(path, NULL);
    return fault ? fault : result(unlinkat(backing_root, backing_name(path), 0));
}

static int fs_symlink(const char *target, const char *path)
{
    int fault = begin_change(path, NULL);
    return fault ? fault : result(symlinkat(target, backing_root, backing_name(path)));
}

static int fs_link(const char *from, const char *to)
{
    int fault = begin_change(to, NULL);
    if (fault)
        return fault;
    return result(linkat(backing_root, backing_name(from), backing_root, backing_name(to), 0));
}

static int fs_rename(const char *from, const char *to, unsigned flags)
{
    int fault = begin_change(to, NULL);
    if (fault)
        return fault;
    return result(
        renameat2(backing_root, backing_name(from), backing_root, backing_name(to), flags));
}

static int fs_rename_file(const char *from, const char *to, unsigned flags)
{
    struct stat st;
    if (fstatat(backing_root, backing_name(from), &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(st.st_mode))
        return -ENOTSUP;
    return fs_rename(from, to, flags);
}

static int fs_chmod(const char *path, mode_t mode, struct fuse_file_info *file)
{
    int fault = begin_change(path, file);
    if (fault)
        return fault;
    if (file)
        return result(fchmod(backing_fd(file), mode));
    return result(fchmodat(backing_root, backing_name(path), mode, 0));
}

static int fs_chown(const char *path, uid_t uid, gid_t gid, struct fuse_file_info *file)
{
    int fault = begin_change(path, file);
    if (fault)
        return fault;
    if (file)
        return result(fchown(backing_fd(file), uid, gid));
    return result(fchownat(backing_root, backing_name(path), uid, gid, AT_SYMLINK_NOFOLLOW));
}

static int fs_utimens(const char *path, const struct timespec times[2], struct fuse_file_info *file)
{
    int fault = begin_change(path, file);
    if (fault)
        return fault;
    if (file)
        return result(futimens(backing_fd(file), times));
    return result(utimensat(backing_root, backing_name(path), times, AT_SYMLINK_NOFOLLOW));
}

void add_changing(struct fuse_operations *operations, enum renames renames)
{
    operations->create = fs_create;
    operations->write = fs_write;
    operations->fsync = fs_fsync;
    operations->flush = fs_flush;
    operations->truncate = fs_truncate;
    operations->mkdir = fs_mkdir;
    operations->rmdir = fs_rmdir;
    operations->unlink = fs_unlink;
    operations->symlink = fs_symlink;
    operations->link = renames == RENAMES_ALL ? fs_link : NULL;
    operations->rename = renames == RENAMES_ALL     ? fs_rename
                         : renames == RENAMES_FILES ? fs_rename_file
                                                    : NULL;
    operations->chmod = fs_chmod;
    operations->chown = fs_chown;
    operations->utimens = fs_utimens;
}
