#include "node/fstypes.h"

#include "base/text.h"

#include <stdio.h>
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
    if (starts_with(mount->source, "mfs#"))
        return "fuse.mfs";
    if (strcmp(mount->source, "ceph-fuse") == 0)
        return "fuse.ceph-fuse";
    if (starts_with(mount->source, "squashfuse"))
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

static const struct network_type {
    const char *types, *name;
    const char *before; /* what the source has before the server; NULL if it names none */
    const char *option; /* that names it otherwise */
} network_types[] = {
    {" nfs nfs4 ", "NFS", "", NULL},
    {" ceph ", "CephFS", "", "mon_addr"},
    {" fuse.ceph-fuse ", "CephFS", NULL, NULL},
    {" lustre ", "Lustre", "", NULL},
    {" gpfs ", "GPFS", NULL, NULL},
    {" beegfs ", "BeeGFS", NULL, "sysMgmtdHost"},
    {" fuse.mfs fuse.moosefs ", "MooseFS", "mfs#", NULL},
    {" cifs smb3 ", "SMB", "//", NULL},
    {" fuse.sshfs ", "sshfs", "", NULL},
    {" fuse.glusterfs ", "GlusterFS", "", NULL},
    {" wekafs ", "WekaFS", NULL, NULL},
    {" panfs ", "PanFS", "panfs://", NULL},
};

static const struct network_type *network_type_of(const struct mount *mount)
{
    for (size_t i = 0; i < sizeof network_types / sizeof *network_types; i++)
        if (is_listed(network_types[i].types, full_type(mount)))
            return &network_types[i];
    return NULL;
}

const char *fstype_name(const struct mount *mount)
{
    const struct network_type *known = network_type_of(mount);
    const char *type = full_type(mount);
    return known ? known->name : starts_with(type, "fuse.") ? type + 5 : type;
}

bool fstype_is_opaque(const struct mount *mount)
{
    return is_listed(" 9p virtiofs vboxsf ecryptfs fuse.mergerfs fuse.bindfs fuse.encfs "
                     "fuse.gocryptfs fuse.unionfs fuse.vmhgfs-fuse ",
                     mount->type);
}

/* Sources are like "host:/path", "[::1]:/path", "user@host:", "10.0.0.1@o2ib:/fs", "a:6789,b:/" and
 * "//host/share". The first of several servers stands for all. */
bool fstype_server(const struct mount *mount, char *out, size_t size)
{
    char option[256];
    const struct network_type *known = network_type_of(mount);
    const char *text = known && known->before ? mount->source : NULL;
    if (text && starts_with(text, known->before))
        text += strlen(known->before);
    if (known && known->option && mount_option(mount, known->option, option, sizeof option))
        text = option;
    else if (text && text == mount->source && !strchr(text, ':'))
        text = NULL;
    if (!text)
        return false;
    size_t user = strcspn(text, "@:/");
    if (text[user] == '@' && strcmp(mount->type, "lustre") != 0)
        text += user + 1;
    size_t length = *text == '[' ? strcspn(++text, "]") : strcspn(text, ":/,@");
    snprintf(out, size, "%.*s", (int)length, text);
    return length > 0;
}
