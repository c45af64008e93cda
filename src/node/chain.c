#include "node/chain.h"

#include "node/disks.h"
#include "node/fstypes.h"
#include "util/text.h"

#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

enum { MAX_STEPS = 8, LOWER_LAYERS = 16 };

const char *storage_kind_name(enum storage_kind kind)
{
    static const char *const names[] = {"memory", "local", "unknown", "network"};
    return names[kind];
}

void chain_add(struct chain *chain, const char *type, const char *name)
{
    if (chain->count == CHAIN_LAYERS)
        return;
    struct layer *layer = &chain->layers[chain->count++];
    snprintf(layer->type, sizeof layer->type, "%s", type);
    snprintf(layer->name, sizeof layer->name, "%s", name);
}

uint64_t machine_totals(const char *path)
{
    struct statvfs fs;
    return statvfs(path, &fs) < 0 ? 0 : (uint64_t)fs.f_blocks * fs.f_frsize + 1;
}

static bool is_overlay(const struct mount *mount)
{
    return strcmp(mount->type, "overlay") == 0 || strcmp(mount->type, "overlayfs") == 0;
}

/* The mount of a path that the kernel gave, which in a container may be the host's path. */
static const struct mount *visible_mount(const struct machine *machine, const char *path)
{
    return *path == '/' && machine->totals(path) ? mounts_find(machine->mounts, path) : NULL;
}

/* Files that nobody has changed are read from the lower layers. */
static const struct mount *remote_lower_layer(const struct machine *machine,
                                              const struct mount *overlay)
{
    char list[PATH_MAX];
    char *rest = mount_option(overlay, "lowerdir", list, sizeof list) ? list : NULL;
    for (int i = 0; rest && i < LOWER_LAYERS; i++) {
        const struct mount *mount = visible_mount(machine, strsep(&rest, ":"));
        if (mount && mount != overlay &&
            (mount->kind == MOUNT_REMOTE || starts_with(mount->source, "/dev/loop")))
            return mount;
    }
    return NULL;
}

/* An overlay reports the totals of its top layer. In a container, that disk shows only if something
 * else is mounted from it, such as /etc/hosts. */
static const struct mount *top_layer(const struct machine *machine, const struct mount *overlay)
{
    char path[PATH_MAX] = "";
    uint64_t totals = machine->totals(overlay->point);
    if (!mount_option(overlay, "upperdir", path, sizeof path) &&
        mount_option(overlay, "lowerdir", path, sizeof path))
        path[strcspn(path, ":")] = '\0';
    const struct mount *mount = visible_mount(machine, path);
    if (mount && mount != overlay && machine->totals(path) == totals)
        return mount;
    for (size_t i = 0; totals && i < mounts_count(machine->mounts); i++) {
        mount = mounts_at(machine->mounts, i);
        if (mount->kind == MOUNT_DISK && !is_overlay(mount) &&
            mounts_find(machine->mounts, mount->point) == mount &&
            machine->totals(mount->point) == totals)
            return mount;
    }
    return NULL;
}

/* Adds the layers of one mount. Returns the mount that it lies on, or NULL at the bottom. */
static const struct mount *descend(const struct machine *machine, const struct mount *mount,
                                   struct chain *chain, char backing[static PATH_MAX])
{
    bool is_fuse = starts_with(mount->type, "fuse");
    chain->kind = STORAGE_UNKNOWN;
    /* For btrfs, such a root is a subvolume. */
    if (strcmp(mount->root, "/") != 0 && strcmp(mount->type, "btrfs") != 0)
        chain_add(chain, "bind mount", mount->root);
    if (is_fuse)
        chain_add(chain, "FUSE", "");
    chain_add(chain, fstype_name(mount), mount->point);
    if (is_overlay(mount))
        return top_layer(machine, mount);
    if (mount->kind == MOUNT_REMOTE && !fstype_is_opaque(mount)) {
        chain->kind = STORAGE_NETWORK;
        (void)fstype_server(mount, chain->server, sizeof chain->server);
    } else if (mount->kind == MOUNT_MEMORY || mount->kind == MOUNT_VIRTUAL) {
        chain->kind = STORAGE_MEMORY;
    } else if (mount->kind == MOUNT_DISK) {
        char file[PATH_MAX] = "";
        disks_under(machine->sys, mount, chain, file);
        const struct mount *under = visible_mount(machine, file);
        if (under && !*backing)
            memcpy(backing, file, sizeof file);
        return under;
    }
    return NULL;
}

static void follow(const struct machine *machine, const struct mount *mount, struct chain *chain,
                   char backing[static PATH_MAX])
{
    for (int step = 0; mount && step < MAX_STEPS; step++)
        mount = descend(machine, mount, chain, backing);
}

void chain_of(const struct machine *machine, const char *path, struct chain *out,
              char backing[static PATH_MAX])
{
    const struct mount *mount = mounts_find(machine->mounts, path);
    *out = (struct chain){.kind = STORAGE_UNKNOWN};
    *backing = '\0';
    if (!mount)
        return;
    snprintf(out->mount, sizeof out->mount, "%s", mount->point);
    snprintf(out->type, sizeof out->type, "%s", mount->type);
    struct chain lower = *out;
    follow(machine, mount, out, backing);

    const struct mount *under = is_overlay(mount) ? remote_lower_layer(machine, mount) : NULL;
    if (under && out->kind != STORAGE_NETWORK) {
        chain_add(&lower, "overlay", mount->point);
        follow(machine, under, &lower, backing);
        if (lower.kind == STORAGE_NETWORK)
            *out = lower;
    }
}
