#include "writeback/destination.h"

#include "archive/libarchive.h"
#include "util/files.h"
#include "writeback/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

bool destination_is_zip(const char *place)
{
    struct stat st;
    const char *ending = strrchr(place, '.');
    return ending && strcasecmp(ending, ".zip") == 0 &&
           (stat(place, &st) < 0 || !S_ISDIR(st.st_mode));
}

/* `access` knows neither quotas nor a server's own rules, and only a rename tells if there is one.
 */
static int try_writing(const char *dir, struct order *order)
{
    char path[PATH_MAX], other[PATH_MAX + 1];
    if (snprintf(path, sizeof path, "%s/" DRAFT_PREFIX "XXXXXX", dir) >= PATH_MAX - 1)
        return -ENAMETOOLONG;
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    close(fd);
    snprintf(other, sizeof other, "%s-", path);
    int error = rename(path, other) < 0 ? -errno : 0;
    order->lacks_rename = error_is_unsupported(error) || error == -EXDEV;
    return unlink(error ? path : other) < 0 ? -errno : 0;
}

int destination_prepare(const char *place, struct order *order)
{
    char copy[PATH_MAX], real[PATH_MAX];
    struct statfs storage;
    struct attrs archive;
    order->is_zip = destination_is_zip(place);
    size_t length = strlen(place);
    if (!(order->spelling = strndup(place, length - (length > 1 && place[length - 1] == '/'))))
        return -ENOMEM;
    /* A link to an archive is followed, as by any program that writes there. */
    if (order->is_zip && realpath(place, real) && destination_is_zip(real))
        place = real;
    if (snprintf(copy, sizeof copy, "%s", place) >= PATH_MAX)
        return -ENAMETOOLONG;
    const char *name = order->is_zip ? strrchr(copy, '/') + 1 : "";
    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%.*s", (int)(strlen(copy) - strlen(name)), copy);
    int error = order->is_zip ? libarchive_load() : 0;
    if (!error)
        error = make_shared_dirs(dir);
    if (error || !realpath(dir, real) || statfs(real, &storage) < 0)
        return error ? error : -errno;
    if ((error = try_writing(real, order)) < 0)
        return error;
    order->storage_type = (uint64_t)storage.f_type;
    if (asprintf(&order->destination, "%s%s%s", real, *name && real[1] ? "/" : "", name) < 0) {
        order->destination = NULL;
        return -ENOMEM;
    }
    if (order->is_zip && attrs_get(AT_FDCWD, order->destination, 0, &archive) == 0)
        order->archive_before = trace_of(&archive);
    return 0;
}
