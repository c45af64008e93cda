#include "node/resolve.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

struct walk {
    char done[PATH_MAX]; /* free of links; "" for the root */
    char todo[PATH_MAX];
    const char *next; /* in `todo` */
    int links;
};

static bool may_hang(const struct mounts *mounts, const char *path)
{
    const struct mount *mount = mounts_find(mounts, path);
    if (!mount || strcmp(mount->point, "/") == 0)
        return false;
    return mount->kind == MOUNT_REMOTE || strcmp(mount->type, "autofs") == 0;
}

static void step_back(struct walk *walk)
{
    char *slash = strrchr(walk->done, '/');
    if (slash)
        *slash = '\0';
}

/* If the last name of `done` is a link, moves its target to the front of what is left to do. */
static int follow_link(struct walk *walk)
{
    char target[PATH_MAX];
    ssize_t length = readlink(walk->done, target, sizeof target);
    if (length < 0)
        return errno == EINVAL ? 0 : -errno;
    if (++walk->links > MAX_LINKS)
        return -ELOOP;
    size_t rest = strlen(walk->next) + 1;
    if ((size_t)length + rest > sizeof walk->todo)
        return -ENAMETOOLONG;
    memmove(walk->todo + length, walk->next, rest);
    memcpy(walk->todo, target, (size_t)length);
    walk->next = walk->todo;
    if (target[0] == '/')
        walk->done[0] = '\0';
    else
        step_back(walk);
    return 0;
}

static int step(const struct mounts *mounts, struct walk *walk)
{
    const char *name = walk->next + strspn(walk->next, "/");
    size_t length = strcspn(name, "/");
    walk->next = name + length;
    if (length <= 2 && strspn(name, ".") == length) {
        if (length == 2)
            step_back(walk);
        return 0;
    }
    size_t used = strlen(walk->done);
    size_t room = sizeof walk->done - used;
    if (snprintf(walk->done + used, room, "/%.*s", (int)length, name) >= (int)room)
        return -ENAMETOOLONG;
    return may_hang(mounts, walk->done) ? -EREMOTE : follow_link(walk);
}

int resolve_locally(const struct mounts *mounts, const char *path, char resolved[static PATH_MAX])
{
    if (path[0] != '/')
        return -EINVAL;
    struct walk walk = {.next = path};
    int error = 0;
    while (*walk.next && !error)
        error = step(mounts, &walk);
    const char *done = walk.done[0] || *walk.next ? walk.done : "/";
    if (snprintf(resolved, PATH_MAX, "%s%s", done, walk.next) >= PATH_MAX)
        return -ENAMETOOLONG;
    return error;
}
