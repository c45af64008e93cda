#include "node/disks.h"

#include "node/kernel.h"
#include "util/text.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { MAX_DEPTH = 6, DIR = PATH_MAX + 2 * CHAIN_NAME };

struct known {
    const char *start, *type;
    enum storage_kind kind;
};

/* By the start of the device's name. */
static const struct known drivers[] = {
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
static const struct known models[] = {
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

static const struct known *look_up(const struct known *table, const char *text)
{
    while (!starts_with(text, table->start))
        table++;
    return table;
}

/* The first file that `pattern` matches in `dir`, without the blanks at its end. */
static bool read_match(char text[static CHAIN_NAME], const char *dir, const char *pattern)
{
    char path[DIR];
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
    struct known known = *look_up(drivers, name);
    const char *fabric = starts_with(name, "nvme") && is_nvme_fabric(disk, chain)
                             ? "NVMe over a network"
                             : scsi_fabric(disk, chain);
    if (fabric)
        known = (struct known){"", fabric, STORAGE_NETWORK};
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
    char path[DIR];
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
static void find_by_name(const char *sys, const char *source, char link[static DIR])
{
    const char *name = strrchr(source, '/') + 1;
    char text[CHAIN_NAME];
    glob_t volumes;
    snprintf(link, DIR, "%s/class/block/dm-*", sys);
    bool search = glob(link, 0, NULL, &volumes) == 0 && starts_with(source, "/dev/mapper/");
    snprintf(link, DIR, "%s/class/block/%s", sys, name);
    for (size_t i = 0; search && i < volumes.gl_pathc; i++)
        if (read_match(text, volumes.gl_pathv[i], "dm/name") && strcmp(text, name) == 0)
            snprintf(link, DIR, "%s", volumes.gl_pathv[i]);
    globfree(&volumes);
}

void disks_under(const char *sys, const struct mount *mount, struct chain *chain,
                 char backing[static PATH_MAX])
{
    char link[DIR];
    snprintf(link, sizeof link, "%s/dev/block/%u:%u", sys, major(mount->device),
             minor(mount->device));
    if (access(link, F_OK) < 0 && starts_with(mount->source, "/dev/"))
        find_by_name(sys, mount->source, link);
    describe(link, 0, chain, backing);
}
