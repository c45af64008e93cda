#include "fetch/parents.h"

#include "sys/check.h"
#include "sys/numbers.h"
#include "sys/path.h"
#include "util/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

enum { LOCKS = 256 };

static pthread_mutex_t locks[LOCKS]; /* by the hash of a directory; all zeros is unlocked */

/* Whether it would take a request to enter the directory that the first `length` bytes name. They
 * end with a slash. `dir` is set to a path that does so. */
static bool needs_request(const char *path, size_t length, char dir[static SHORT_PATH_MAX + 1])
{
    memcpy(dir, path, length);
    memcpy(dir + length, ".", sizeof ".");
    return follow_cached(AT_FDCWD, dir) == -EAGAIN;
}

void parents_look_up(const char *path)
{
    char dir[SHORT_PATH_MAX + 1];
    const char *last = strrchr(path, '/');
    if (!needs_request(path, (size_t)(last + 1 - path), dir))
        return;
    for (const char *slash = path; slash != last;) {
        slash = strchr(slash + 1, '/');
        size_t length = (size_t)(slash + 1 - path);
        if (!needs_request(path, length, dir))
            continue;
        LOCK_SCOPE(&locks[hash_text(path, length) % LOCKS]);
        if (attrs_of_client(AT_FDCWD, dir, 0, &(struct attrs){0}) < 0 ||
            needs_request(path, length, dir))
            return; /* it has failed, or this client keeps nothing */
    }
}
