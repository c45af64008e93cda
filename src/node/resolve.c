#include "node/resolve.h"

#include "util/links.h"

#include <errno.h>
#include <string.h>

static int refuse_remote(void *mounts, enum link_step step, const char *path, const char *rest)
{
    (void)rest;
    const struct mount *mount = step == STEP_ENTER ? mounts_find(mounts, path) : NULL;
    if (!mount || strcmp(mount->point, "/") == 0)
        return 0;
    return mount->kind == MOUNT_REMOTE || strcmp(mount->type, "autofs") == 0 ? -EREMOTE : 0;
}

int resolve_locally(const struct mounts *mounts, const char *path, char resolved[static PATH_MAX])
{
    return path[0] == '/' ? walk_links(path, refuse_remote, (void *)mounts, resolved) : -EINVAL;
}
