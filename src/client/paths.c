#include "client/paths.h"

#include "client/external.h"
#include "shm/files.h"
#include "sys/raw.h"

#include <string.h>

enum { KNOWN_BASES = 16 };

/* Directories that were found to have their name. The seal covers the time, so a torn pair is void.
 */
static struct {
    _Atomic uint64_t checked, seal;
} known_bases[KNOWN_BASES];

bool path_of_fd(int fd, char out[static SHORT_PATH_MAX])
{
    out[0] = '\0';
    long length = SYS(SYS_readlinkat, AT_FDCWD, fd_link(fd).text, out, SHORT_PATH_MAX);
    if (length <= 0 || length >= SHORT_PATH_MAX)
        return false;
    out[length] = '\0';
    return out[0] == '/';
}

bool path_resolve(int dirfd, const char *path, char out[static SHORT_PATH_MAX])
{
    int fd = (int)SYS(SYS_openat, dirfd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool found = path_of_fd(fd, out);
    sys_close(fd);
    return found;
}

static bool path_of_dir(int dirfd, char out[static SHORT_PATH_MAX])
{
    out[0] = '\0';
    if (dirfd != AT_FDCWD)
        return path_of_fd(dirfd, out);
    return SYS(SYS_getcwd, out, SHORT_PATH_MAX) > 0 && out[0] == '/';
}

/* `*ends_in_name` says whether the path's last part is neither empty nor ".". */
static bool join(int dirfd, const char *path, struct path *out, bool *ends_in_name)
{
    out->base = 0;
    if (!path || strnlen(path, SHORT_PATH_MAX) == SHORT_PATH_MAX)
        return false;
    if (path[0] != '/') {
        if (!path_of_dir(dirfd, out->text))
            return false;
        out->base = strlen(out->text);
    }
    size_t end = out->base == 1 ? 0 : out->base;
    for (;;) {
        size_t length = (size_t)(strchrnul(path, '/') - path);
        bool void_part = length == 0 || (length == 1 && path[0] == '.');
        if (!void_part) {
            if (end + 1 + length >= SHORT_PATH_MAX)
                return false;
            out->text[end++] = '/';
            memcpy(out->text + end, path, length);
            end += length;
        }
        if (!path[length]) {
            out->text[end ? end : 1] = '\0';
            out->text[0] = '/';
            *ends_in_name = !void_part;
            return true;
        }
        path += length + 1;
    }
}

bool path_absolute(int dirfd, const char *path, struct path *out)
{
    bool ends_in_name;
    return join(dirfd, path, out, &ends_in_name) && ends_in_name;
}

bool path_of_any(int dirfd, const char *path, struct path *out)
{
    bool ends_in_name;
    return join(dirfd, path, out, &ends_in_name);
}

bool path_base_holds(int dirfd, struct path *path)
{
    struct attrs held, named;
    if (!path->base)
        return true;
    if (attrs_of_fd(dirfd, &held) < 0)
        return false;
    uint64_t hash = hash_mix(hash_inode(held.id), hash_text(path->text, path->base));
    __typeof__(&known_bases[0]) known = &known_bases[hash % KNOWN_BASES];
    uint64_t checked = known->checked;
    if (known->seal == hash_mix(hash, checked) &&
        check_counts(session.shm, session.run, checked, session.run->recheck) &&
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

bool path_names_descriptor(const char *path)
{
    return path && (strstr(path, "proc/") || strstr(path, "dev/")) && strstr(path, "/fd");
}

const char *path_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path);
    size_t tail = strlen(suffix);
    return length >= tail && strcmp(path + length - tail, suffix) == 0 ? path + length - tail
                                                                       : NULL;
}
