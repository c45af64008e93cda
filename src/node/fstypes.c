#include "node/fstypes.h"

#include <string.h>

/* Each list has a space on both sides of every name. */
static const struct {
    enum mount_kind kind;
    bool stable_inodes;
    const char *types;
} families[] = {
    {MOUNT_DISK, true,
     " ext4 xfs btrfs zfs ext3 ext2 f2fs bcachefs jfs reiserfs nilfs2 ntfs ntfs3 hfsplus "
     "squashfs erofs iso9660 udf "},
    {MOUNT_DISK, false,
     " overlay overlayfs aufs fuseblk vfat msdos exfat cramfs fuse.squashfuse fuse.squashfuse_ll "
     "fuse.snapfuse fuse.erofsfuse fuse.fuse2fs fuse.ext4 fuse.fuse-overlayfs "},
    {MOUNT_MEMORY, false, " tmpfs ramfs rootfs "},
    {MOUNT_VIRTUAL, false,
     " proc sysfs devtmpfs devpts cgroup cgroup2 cpuset autofs nsfs mqueue hugetlbfs bpf debugfs "
     "tracefs securityfs selinuxfs configfs pstore efivarfs binfmt_misc binder fusectl resctrl "
     "rpc_pipefs nfsd fuse.lxcfs fuse.portal "},
    {MOUNT_REMOTE, true, " nfs nfs4 ceph lustre gpfs beegfs fuse.ceph-fuse fuse.mfs fuse.moosefs "},
};

static bool is_listed(const char *list, const char *type)
{
    size_t length = strlen(type);
    if (length == 0 || strchr(type, ' '))
        return false;
    for (const char *at = strstr(list, type); at; at = strstr(at + 1, type))
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

/* Some FUSE clients give the plain type "fuse", and name themselves only in the source. */
static const char *full_type(const struct mount *mount)
{
    if (strcmp(mount->type, "fuse") != 0)
        return mount->type;
    if (strncmp(mount->source, "mfs#", strlen("mfs#")) == 0)
        return "fuse.mfs";
    if (strcmp(mount->source, "ceph-fuse") == 0)
        return "fuse.ceph-fuse";
    if (strncmp(mount->source, "squashfuse", strlen("squashfuse")) == 0)
        return "fuse.squashfuse";
    return mount->type;
}

void fstype_classify(struct mount *mount)
{
    const char *type = full_type(mount);
    mount->kind = MOUNT_REMOTE;
    mount->stable_inodes = false;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (is_listed(families[i].types, type)) {
            mount->kind = families[i].kind;
            mount->stable_inodes = families[i].stable_inodes;
            return;
        }
    }
}
