#include "client/targets.h"

#include "client/paths.h"
#include "client/validate.h"
#include "client/write_back.h"
#include "shm/frozen.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

/* Whether the parts of a path are all names that a file could have, and none is "..". */
static bool is_plain(const char *path)
{
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length > NAME_MAX || (length == 2 && path[0] == '.' && path[1] == '.'))
            return false;
    }
    return true;
}

static bool ends_as_dir(const char *path)
{
    const char *name = path_last_name(path);
    return !*name || strcmp(name, ".") == 0;
}

/* Appends the parts of `rest` other than ".", and returns whether there was room. */
static bool append(char path[static SHORT_PATH_MAX], const char *rest)
{
    size_t end = path[1] ? strlen(path) : 0;
    for (size_t length; *rest; rest += length + (rest[length] == '/')) {
        length = strcspn(rest, "/");
        if (!length || (length == 1 && *rest == '.'))
            continue;
        if (end + 1 + length >= SHORT_PATH_MAX)
            return false;
        path[end++] = '/';
        memcpy(path + end, rest, length);
        path[end += length] = '\0';
    }
    return true;
}

bool target_spell(struct target *target, int dirfd, const char *path)
{
    const struct write_back *shared = session.write_back;
    struct path full;
    target->finding = FOUND_UNKNOWN;
    target->must_be_dir = ends_as_dir(path);
    if (path_expand(dirfd, path, &full) < 0 || !is_plain(full.text))
        return false;
    for (uint32_t i = 0; i < shared->dir_count; i++) {
        const char *rest = path_below(full.text, shared->dirs[i].path);
        if (rest || (rest = path_below(full.text, shared->dirs[i].spelling))) {
            memcpy(target->path, shared->dirs[i].path, sizeof target->path);
            return append(target->path, rest);
        }
    }
    return false;
}

/* Opens a path without opening its file. A link that leads nowhere may lead to a pending file. */
static int open_path(int dirfd, const char *path, bool follows, struct attrs *attrs)
{
    for (int flags = O_NOFOLLOW;; flags = 0) {
        AUTO_CLOSE int fd = (int)SYS(SYS_openat, dirfd, path, O_PATH | O_CLOEXEC | flags);
        int status = fd < 0 ? fd : attrs_of_fd(fd, attrs);
        if (status < 0)
            return status == -ENOENT && !flags ? -EAGAIN : status;
        if (!S_ISLNK(attrs->mode) || !follows || !flags)
            return take_fd(&fd);
    }
}

/* The length of `path` up to the slash before its last part, among its first `length` bytes. */
static size_t length_above(const char *path, size_t length)
{
    while (length && path[length - 1] != '/')
        length--;
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

static int explain(int status)
{
    return status == -EACCES || status == -EBADF || status == -ELOOP ? status : -EAGAIN;
}

int target_resolve(struct target *target, int dirfd, const char *path, bool follows)
{
    char *start = target->path; /* holds the part that is tried, until the result replaces it */
    size_t length = strnlen(path, SHORT_PATH_MAX);
    if (length == SHORT_PATH_MAX)
        return -EAGAIN;
    drop_negative_dentry(dirfd, path);
    memcpy(start, path, length + 1);
    target->must_be_dir = ends_as_dir(path);
    target->may_add = target->may_replace = false;
    while (length > 1 && start[length - 1] == '/')
        start[--length] = '\0';
    unsigned missing = 0;
    AUTO_CLOSE int fd = open_path(dirfd, start, follows || target->must_be_dir, &target->attrs);
    for (; fd == -ENOENT && length > (*path == '/'); missing++) {
        start[length = length_above(path, length)] = '\0';
        fd = open_path(dirfd, length ? start : ".", true, &target->parent);
    }
    if (fd < 0)
        return explain(fd);
    target->finding = !missing ? FOUND_ENTRY : missing == 1 ? FOUND_PARENT : FOUND_LESS;
    int status = path_from_fd(fd, target->path);
    if (status == -ENOENT) /* a pipe or a socket, by way of /proc */
        memcpy(target->path, "/", sizeof "/");
    else if (status < 0 || !is_plain(path + length) || !append(target->path, path + length))
        return -EAGAIN;
    return 0;
}

/* An NFS 4 client shows every file's ACL, which a new file inherits as the old one did. */
static bool has_xattrs(const char *path)
{
    char names[256];
    long size = SYS(SYS_listxattr, path, names, sizeof names);
    for (long at = 0; at < size; at += (long)strlen(names + at) + 1)
        if (strncmp(names + at, "security.", strlen("security.")) != 0 &&
            strcmp(names + at, "system.nfs4_acl") != 0)
            return true;
    return size == -ERANGE;
}

static bool is_replaceable(const struct target *target, const struct write_back_dir *dir,
                           int access)
{
    const struct attrs *attrs = &target->attrs;
    if (!S_ISREG(attrs->mode) || attrs->nlink != 1 || attrs->uid != dir->uid ||
        attrs->id.dev != dir->attrs.id.dev || attrs->mode & (S_ISUID | S_ISGID) ||
        *held_count_of(session.write_back, attrs->id))
        return false;
    return !access ||
           (SYS(SYS_faccessat, AT_FDCWD, target->path, access) == 0 && !has_xattrs(target->path));
}

void target_examine(struct target *target, int access)
{
    const struct write_back_dir *dir = write_back_dir_of(session.write_back, target->path);
    char *slash = strrchr(target->path, '/');
    if (!dir || target->finding == FOUND_LESS || slash == target->path ||
        frozen_dir_of(session.run, target->path))
        return;
    *slash = '\0';
    target->may_add = attrs_get(AT_FDCWD, target->path, STATX_CACHED, &target->parent) == 0 &&
                      target->parent.id.dev == dir->attrs.id.dev &&
                      SYS(SYS_faccessat, AT_FDCWD, target->path, W_OK | X_OK) == 0;
    *slash = '/';
    target->may_replace =
        target->may_add && target->finding == FOUND_ENTRY && is_replaceable(target, dir, access);
}
