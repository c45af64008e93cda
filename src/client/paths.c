#include "client/paths.h"

#include "client/external.h"
#include "shm/files.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <string.h>

enum { KNOWN_BASES = 16 };

/* Directories that were lately found to have their name. Any thread writes an entry without a lock.
 * `seal` is a hash of the directory, its name and `checked`, so a torn pair matches nothing. */
static struct known_base {
    _Atomic usec_t checked;
    _Atomic uint64_t seal;
} known_bases[KNOWN_BASES];

int path_from_fd(int fd, char out[static SHORT_PATH_MAX])
{
    out[0] = '\0';
    long length = SYS(SYS_readlinkat, AT_FDCWD, fd_link(fd).text, out, SHORT_PATH_MAX);
    if (length < 0 || length >= SHORT_PATH_MAX)
        return length < 0 ? (int)length : -ENAMETOOLONG;
    out[length] = '\0';
    return out[0] == '/' ? 0 : -ENOENT; /* pipes and sockets have no path */
}

int path_resolve(int dirfd, const char *path, int flags, char out[static SHORT_PATH_MAX])
{
    AUTO_CLOSE int fd =
        (int)SYS(SYS_openat, dirfd, path,
                 O_PATH | O_CLOEXEC | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0));
    return fd < 0 ? fd : path_from_fd(fd, out);
}

static int path_of_dir(int dirfd, char out[static SHORT_PATH_MAX])
{
    out[0] = '\0';
    if (dirfd != AT_FDCWD)
        return path_from_fd(dirfd, out);
    long size = SYS(SYS_getcwd, out, SHORT_PATH_MAX);
    if (size < 0)
        return size == -ERANGE ? -ENAMETOOLONG : (int)size;
    return out[0] == '/' ? 0 : -ENOENT; /* it may lie outside the process's root */
}

/* Whether a part of a path, between two slashes, is empty or ".". */
static bool is_void_part(const char *part, size_t length)
{
    return length == 0 || (length == 1 && part[0] == '.');
}

int path_expand(int dirfd, const char *path, struct path *out)
{
    out->base = 0;
    if (!path)
        return -EFAULT;
    if (strnlen(path, SHORT_PATH_MAX) == SHORT_PATH_MAX)
        return -ENAMETOOLONG;
    if (path[0] != '/') {
        int status = path_of_dir(dirfd, out->text);
        if (status < 0)
            return status;
        out->base = strlen(out->text);
    }
    size_t end = out->base == 1 ? 0 : out->base;
    for (;;) {
        size_t length = (size_t)(strchrnul(path, '/') - path);
        if (!is_void_part(path, length)) {
            if (end + 1 + length >= SHORT_PATH_MAX)
                return -ENAMETOOLONG;
            out->text[end++] = '/';
            memcpy(out->text + end, path, length);
            end += length;
        }
        if (!path[length]) {
            out->text[end ? end : 1] = '\0';
            out->text[0] = '/';
            return 0;
        }
        path += length + 1;
    }
}

int path_expand_file(int dirfd, const char *path, struct path *out)
{
    int status = path_expand(dirfd, path, out);
    if (status < 0)
        return status;
    const char *name = path_last_name(path);
    return is_void_part(name, strlen(name)) ? -EISDIR : 0;
}

bool path_base_holds(int dirfd, struct path *path)
{
    struct attrs held, named;
    if (!path->base)
        return true;
    if (attrs_of_fd(dirfd, &held) < 0)
        return false;
    uint64_t hash = hash_mix(hash_inode(held.id), hash_text(path->text, path->base));
    struct known_base *known = &known_bases[hash % KNOWN_BASES];
    usec_t checked = known->checked;
    if (known->seal == hash_mix(hash, checked) &&
        check_counts(session.shm, session.run, checked, session.run->config.recheck) &&
        checked > last_external_input())
        return true;

    checked = shm_begin_check(session.shm);
    char cut = path->text[path->base];
    path->text[path->base] = '\0';
    int status = attrs_get(AT_FDCWD, path->text, STATX_CACHED, &named);
    path->text[path->base] = cut;
    if (status < 0 || !same_inode(held.id, named.id))
        return false;
    known->checked = checked;
    known->seal = hash_mix(hash, checked);
    return true;
}

static bool part_is(const char *part, size_t length, const char *name)
{
    return length == strlen(name) && memcmp(part, name, length) == 0;
}

/* The path may be relative, or lead through a /proc that is mounted elsewhere, so it is not
 * anchored at the root. "fd" or "fdinfo" must follow "dev", "self" or "thread-self", or else follow
 * a process id or ".." somewhere below "proc" or "dev". */
bool path_names_descriptor(const char *path)
{
    bool is_in_kernel_dir = false, is_in_process_dir = false;
    if (!path || !strstr(path, "/fd"))
        return false;
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (is_void_part(path, length))
            continue;
        if (is_in_process_dir && (part_is(path, length, "fd") || part_is(path, length, "fdinfo")))
            return true;
        bool is_dev = part_is(path, length, "dev");
        bool is_id_or_up = strspn(path, "0123456789") == length || part_is(path, length, "..");
        is_in_process_dir = is_dev || part_is(path, length, "self") ||
                            part_is(path, length, "thread-self") ||
                            (is_in_kernel_dir && is_id_or_up);
        is_in_kernel_dir |= is_dev || part_is(path, length, "proc");
    }
    return false;
}
