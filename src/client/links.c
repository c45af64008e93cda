#include "client/links.h"

#include "client/copies.h"
#include "client/observations.h"
#include "client/report.h"
#include "sys/cleanup.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { MOST_LINKS = 16 }; /* in one path; libc has the last word on more */

long link_read(struct lookup *lookup, char *target, size_t size)
{
    lookup->flags = AT_SYMLINK_NOFOLLOW;
    lookup->answerable = lookup->path && *lookup->path && size && size <= INT32_MAX;
    int status = lookup->answerable ? lookup_begin_access(lookup, F_OK) : 0;
    if (status < 0 || !lookup->answer)
        return status < 0 ? status : -ENODATA;
    if (!S_ISLNK(lookup->answer->mode))
        return -EINVAL;
    size = min_u64(size, lookup->answer->size);
    AUTO_CLOSE int copy = file_state(&lookup->file) == COPY_WHOLE
                              ? copy_open(&lookup->file, O_RDONLY | O_CLOEXEC)
                              : -1;
    return copy >= 0 && SYS(SYS_pread64, copy, target, size, 0) == (long)size ? (long)size
                                                                              : -ENODATA;
}

/* The call has just looked the name up, so its attributes cost no request. */
void link_was_read(const struct lookup *lookup, long status)
{
    struct attrs seen;
    struct lookup as_lstat = *lookup;
    bool has_waited = lookup->began && storage_wait(lookup->began, 0);
    if ((has_waited || (lookup->began && session.run->frozen.count)) &&
        (status >= 0 || status == -EINVAL) &&
        attrs_get(lookup->dirfd, lookup->path, STATX_CACHED | AT_SYMLINK_NOFOLLOW, &seen) == 0)
        lookup_end(&as_lstat, &seen);
    if (status < 0 && status != -EINVAL)
        lookup_end_without_attrs(lookup, (int)status);
    else
        observe_lookup(lookup->dirfd, lookup->path, 0);
}

/* Appends a part to a path whose root is "". */
static bool append(char *path, const char *part, size_t length)
{
    size_t end = strlen(path);
    if (end + 1 + length >= SHORT_PATH_MAX)
        return false;
    path[end] = '/';
    memcpy(path + end + 1, part, length);
    path[end + 1 + length] = '\0';
    return true;
}

static void cut_last_part(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

/* Only a directory that may be searched can be followed by ".", ".." or a last slash. */
static bool may_search(struct resolver calls, char *dir)
{
    if (!append(dir, ".", 1))
        return false;
    bool may = calls.access(dir, F_OK) == 0;
    cut_last_part(dir);
    return may;
}

/* What is still to be resolved is kept at the end of `left`, so a link's target can go before it.
 */
bool links_resolve(struct resolver calls, const char *path, char out[static SHORT_PATH_MAX])
{
    char left[SHORT_PATH_MAX];
    size_t size = strnlen(path, sizeof left) + 1;
    *out = '\0';
    if (size == 1 || size > sizeof left ||
        (*path != '/' && (SYS(SYS_getcwd, out, SHORT_PATH_MAX) < 0 || *out != '/')))
        return false;
    if (strcmp(out, "/") == 0)
        *out = '\0';
    char *rest = memcpy(left + sizeof left - size, path, size);
    for (unsigned links = 0; *rest;) {
        const char *part = rest + strspn(rest, "/");
        size_t length = strcspn(part, "/");
        rest += (size_t)(part - rest) + length;
        if (length <= 2 && strspn(part, ".") == length) {
            if (!may_search(calls, out))
                return false;
            if (length == 2)
                cut_last_part(out);
            continue;
        }
        if (!append(out, part, length))
            return false;
        size_t room = (size_t)(rest - left);
        ssize_t got = calls.readlink(out, left, room);
        if (got < 0 && errno == EINVAL)
            continue;
        if (got <= 0 || (size_t)got == room || ++links > MOST_LINKS)
            return false;
        rest = memmove(rest - got, left, (size_t)got);
        cut_last_part(out);
        if (*rest == '/')
            *out = '\0';
    }
    return *out || append(out, "", 0);
}
