#include "writeback/inspect.h"

#include "shm/shm.h"
#include "sys/path.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

/* The kernel gives no read lease on a file that is open for writing. The signal that comes if one
 * is opened in the moment that we hold it must be blocked. */
int file_has_writer(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int answer = fcntl(fd, F_SETLEASE, F_RDLCK) == 0 ? 0 : errno == EAGAIN ? 1 : -1;
    close(fd);
    return answer;
}

uint64_t file_digest(int dir, const char *path)
{
    char piece[64 * KIB];
    uint64_t digest = 1;
    ssize_t got = -1;
    int fd = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    while (fd >= 0 && (got = read_fully(fd, piece, sizeof piece)) > 0)
        digest = XXH3_64bits_withSeed(piece, (size_t)got, digest);
    close_open(&fd);
    return got < 0 ? 0 : digest;
}

int link_moved(int dir, const char *path, const char *from, const char *to,
               char out[static PATH_MAX])
{
    char target[PATH_MAX] = "";
    if (readlinkat(dir, path, target, sizeof target - 1) < 0)
        return -errno;
    const char *rest = path_below(target, from);
    return snprintf(out, PATH_MAX, "%s%s", rest ? to : "", rest ? rest : target) < PATH_MAX
               ? 0
               : -ENAMETOOLONG;
}
