#include "node/chain.h"

#include "node/fstypes.h"
#include "node/kernel.h"
#include "util/text.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    MAX_STEPS = 8, /* from one mount to the mount under it */
    MAX_DEPTH = 6, /* of volumes on volumes */
    LOWER_LAYERS = 16,
    SYS_PATH = PATH_MAX + 2 * CHAIN_NAME,
};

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
    snprintf(layer->name, sizeof layer->name, "%.*s", (int)sizeof layer->name - 1, name);
}

struct disk_type {
    const char *start, *type;
    enum storage_kind kind;
};

/* By the start of the device's name. */
static const struct disk_type drivers[] = {
    {"rbd", "Ceph RBD", STORAGE_NETWORK},
    {"nbd", "network block device", STORAGE_NETWORK},
    {"etherd", "ATA over Ethernet", STORAGE_NETWORK},
    {"drbd", "DRBD", STORAGE_UNKNOWN},
    {"ublk", "user-space disk", STORAGE_UNKNOWN},
    {"vd", "virtual disk", STORAGE_UNKNOWN},
    {"xvd", "virtual disk", STORAGE_UNKNOWN},
    {"zram", "RAM disk", STORAGE_MEMORY},
    {"ram", "RAM disk", STORAGE_MEMORY},
    {"nvme", "NVMe disk", STORAGE_LOCAL},
    {"sd", "disk", STORAGE_LOCAL},
    {"mmcblk", "flash card", STORAGE_LOCAL},
    {"pmem", "persistent memory", STORAGE_LOCAL},
    {"", "block device", STORAGE_UNKNOWN},
};

/* By the start of the model. Cloud disks and those of hypervisors pose as local ones. */
static const struct disk_type models[] = {
    {"Amazon Elastic Block Store", "cloud disk", STORAGE_NETWORK},
    {"PersistentDisk", "cloud disk", STORAGE_NETWORK},
    {"nvme_card-pd", "cloud disk", STORAGE_NETWORK},
    {"MSFT NVMe Accelerator", "cloud disk", STORAGE_NETWORK},
    {"BlockVolume", "cloud disk", STORAGE_NETWORK},
    {"Virtual", "virtual disk", STORAGE_UNKNOWN},
    {"VMware", "virtual disk", STORAGE_UNKNOWN},
    {"QEMU", "virtual disk", STORAGE_UNKNOWN},
    {"VBOX", "virtual disk", STORAGE_UNKNOWN},
    {"Volume", "virtual disk", STORAGE_UNKNOWN},
    {"", NULL, STORAGE_UNKNOWN},
};

static const struct disk_type *look_up(const struct disk_type *table, const char *text)
{
    while (!starts_with(text, table->start))
        table++;
    return table;
}

/* Reads the first file that `pattern` matches in `dir`, without the blanks at its end. Says whether
 * there was any text. */
static bool read_match(char text[static CHAIN_NAME], const char *dir, const char *pattern)
{
    char path[SYS_PATH];
    glob_t found;
    size_t length = 0;
    snprintf(path, sizeof path, "%s/%s", dir, pattern);
    if (glob(path, 0, NULL, &found) == 0 &&
        kernel_read(text, CHAIN_NAME, "%s", *found.gl_pathv) > 0)
        length = strlen(text);
    globfree(&found);
    while (length && text[length - 1] == ' ')
        length--;
    text[length] = '\0';
    return length;
}

/* With several paths, the disk's "device" is a subsystem that holds the controllers. */
static bool is_nvme_fabric(const char *disk, struct chain *chain)
{
    char text[CHAIN_NAME];
    if ((!read_match(text, disk, "device/transport") &&
         !read_match(text, disk, "device/nvme*/transport")) ||
        strcmp(text, "pcie") == 0 || strcmp(text, "loop") == 0)
        return false;
    if (read_match(text, disk, "device/address") ||
        read_match(text, disk, "device/nvme*/address")) {
        const char *address = starts_with(text, "traddr=") ? text + strlen("traddr=") : "";
        snprintf(chain->server, sizeof chain->server, "%.*s", (int)strcspn(address, ","), address);
    }
    return true;
}

/* The path is .../hostN/sessionN/targetN/N/block/sdX, or has an rport in the session's place. */
static const char *scsi_fabric(const char *disk, struct chain *chain)
{
    if (strstr(disk, "/rport-"))
        return "Fibre Channel disk";
    if (!strstr(disk, "/session"))
        return NULL;
    (void)read_match(chain->server, disk,
                     "../../../../connection*/iscsi_connection/*/persistent_address");
    return "iSCSI disk";
}

static void describe_disk(const char *disk, const char *name, struct chain *chain)
{
    char model[CHAIN_NAME];
    char label[2 * CHAIN_NAME];
    (void)read_match(model, disk, "device/model");
    struct disk_type known = *look_up(drivers, name);
    const char *fabric = starts_with(name, "nvme") && is_nvme_fabric(disk, chain)
                             ? "NVMe over a network"
                             : scsi_fabric(disk, chain);
    if (fabric)
        known = (struct disk_type){"", fabric, STORAGE_NETWORK};
    else if (look_up(models, model)->type)
        known = *look_up(models, model);
    snprintf(label, sizeof label, "%.64s%s%s", name, *model ? ", " : "", model);
    chain_add(chain, known.type, label);
    chain->kind = known.kind;
    chain->spins =
        known.kind == STORAGE_LOCAL && read_match(model, disk, "queue/rotational") && *model == '1';
}

static void describe(const char *link, int depth, struct chain *chain, char *backing);

/* NOLINTNEXTLINE(misc-no-recursion): volumes lie on volumes, to a bounded depth */
static bool describe_volume(const char *disk, const char *name, int depth, struct chain *chain,
                            char *backing)
{
    char path[SYS_PATH];
    char label[CHAIN_NAME];
    glob_t parts;
    snprintf(path, sizeof path, "%s/slaves/*", disk);
    bool has_parts = glob(path, 0, NULL, &parts) == 0;
    if (has_parts)
        chain_add(chain,
                  starts_with(name, "dm-")  ? "device mapper"
                  : starts_with(name, "md") ? "RAID"
                                            : "volume",
                  read_match(label, disk, "dm/name") ? label : name);
    struct chain above = *chain;
    for (size_t i = 0; has_parts && i < parts.gl_pathc; i++) {
        struct chain part = above;
        describe(parts.gl_pathv[i], depth + 1, &part, backing);
        if (i == 0 || part.kind > chain->kind)
            *chain = part;
    }
    globfree(&parts);
    return has_parts;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void describe(const char *link, int depth, struct chain *chain, char *backing)
{
    char disk[PATH_MAX];
    char text[CHAIN_NAME];
    chain->kind = STORAGE_UNKNOWN;
    if (depth > MAX_DEPTH || !realpath(link, disk))
        return;
    if (read_match(text, disk, "partition"))
        *strrchr(disk, '/') = '\0';
    const char *name = strrchr(disk, '/') + 1;
    if (starts_with(name, "loop")) {
        (void)kernel_read(backing, PATH_MAX, "%s/loop/backing_file", disk);
        chain_add(chain, "loop device", *backing ? backing : name);
    } else if (starts_with(name, "nvme") || !describe_volume(disk, name, depth, chain, backing)) {
        describe_disk(disk, name, chain);
    }
}

/* btrfs has a device number of its own, so its disk is found by name. */
static void find_by_name(const char *sys, const char *source, char link[static SYS_PATH])
{
    const char *name = strrchr(source, '/') + 1;
    char text[CHAIN_NAME];
    glob_t volumes;
    snprintf(link, SYS_PATH, "%s/class/block/dm-*", sys);
    bool search = glob(link, 0, NULL, &volumes) == 0 && starts_with(source, "/dev/mapper/");
    snprintf(link, SYS_PATH, "%s/class/block/%s", sys, name);
    for (size_t i = 0; search && i < volumes.gl_pathc; i++)
        if (read_match(text, volumes.gl_pathv[i], "dm/name") && strcmp(text, name) == 0)
            snprintf(link, SYS_PATH, "%s", volumes.gl_pathv[i]);
    globfree(&volumes);
}

/* Adds the block devices under a mount to `chain`, as /sys describes them, and sets its kind and
 * server. If they end in a loop device, the kind is unknown and `backing` gets its file. */
static void disks_under(const char *sys, const struct mount *mount, struct chain *chain,
                        char backing[static PATH_MAX])
{
    char link[SYS_PATH];
    snprintf(link, sizeof link, "%s/dev/block/%u:%u", sys, major(mount->device),
             minor(mount->device));
    if (access(link, F_OK) < 0 && starts_with(mount->source, "/dev/"))
        find_by_name(sys, mount->source, link);
    describe(link, 0, chain, backing);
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

/* Adds the layers of `mount` and of all that it lies on. */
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
