#include "node/fstypes.h"

#include "util/text.h"

#include <stdio.h>
#include <string.h>

enum {
    POSIX_TIMES = FS_TRUE_CTIME | FS_DIR_TIMES,
    POSIX = POSIX_TIMES | FS_STABLE_INODES,
    CLUSTER = POSIX | FS_MANY_OPENS | FS_LISTS_ATTRS,
    PARALLEL = CLUSTER | FS_READS_AHEAD,
    OBJECT_STORE = FS_FALSE_CTIME | FS_SERIAL_HANDLE,
};

/* A type that is not here is remote, and has no traits. Each list has a space on both sides
 * of every name. */
static const struct {
    enum mount_kind kind;
    fs_traits traits;
    const char *types;
} families[] = {
    {MOUNT_DISK, POSIX, " ext4 xfs btrfs zfs ext3 ext2 f2fs bcachefs jfs reiserfs nilfs2 "},
    {MOUNT_DISK, FS_STABLE_INODES, " ntfs ntfs3 hfsplus udf "},
    {MOUNT_DISK, 0, " fuseblk fuse.fuse2fs fuse.ext4 "},
    {MOUNT_DISK, FS_UNION, " overlay overlayfs aufs fuse.fuse-overlayfs "},
    /* Two images may have one source name, such as /dev/loop0, and the same times. */
    {MOUNT_DISK, FS_FALSE_CTIME | FS_STABLE_INODES, " squashfs erofs iso9660 "},
    {MOUNT_DISK, FS_FALSE_CTIME,
     " vfat msdos exfat cramfs fuse.squashfuse fuse.squashfuse_ll fuse.snapfuse fuse.erofsfuse "},
    {MOUNT_MEMORY, POSIX_TIMES, " tmpfs ramfs rootfs "},
    {MOUNT_VIRTUAL, 0,
     " proc sysfs devtmpfs devpts cgroup cgroup2 cpuset autofs nsfs mqueue hugetlbfs bpf debugfs "
     "tracefs securityfs selinuxfs configfs pstore efivarfs binfmt_misc binder fusectl resctrl "
     "rpc_pipefs nfsd fuse.lxcfs fuse.portal "},

    {MOUNT_REMOTE, CLUSTER | FS_DIRECT_EXCLUDES | FS_SILLY_RENAME | FS_SERVER_COPY, " nfs nfs4 "},
    {MOUNT_REMOTE, CLUSTER | FS_COHERENT | FS_DIRECT_EXCLUDES | FS_SERVER_COPY, " ceph "},
    {MOUNT_REMOTE, PARALLEL | FS_COHERENT | FS_LAZY_SIZE | FS_TAPE, " lustre "},
    {MOUNT_REMOTE, PARALLEL | FS_COHERENT | FS_TAPE, " gpfs "},
    {MOUNT_REMOTE, PARALLEL, " beegfs fuse.ceph-fuse "},
    {MOUNT_REMOTE, PARALLEL | FS_LATE_TIMES, " fuse.mfs fuse.moosefs "},
    {MOUNT_REMOTE, FS_FALSE_CTIME | FS_SERVER_COPY, " cifs smb3 "},
    {MOUNT_REMOTE, FS_FALSE_CTIME | FS_SILLY_RENAME, " fuse.sshfs "},
    {MOUNT_REMOTE, OBJECT_STORE, " fuse.gcsfuse fuse.mountpoint-s3 fuse.rclone "},
    {MOUNT_REMOTE, FS_FALSE_CTIME, " fuse.s3fs fuse.goofys fuse.geesefs fuse.blobfuse2 "},
    {MOUNT_REMOTE, FS_UNION, " fuse.mergerfs fuse.unionfs "},
    /* The model of a network file system that hither is measured on. Like NFS it passes a disk's
     * times on. The traits cannot be inferred from its files instead: those that were written in
     * one go show no sign of a true ctime, and nothing shows FS_DIR_TIMES. */
    {MOUNT_REMOTE, POSIX_TIMES | FS_MANY_OPENS, " fuse.slowfs "},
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
    static const struct {
        const char *source, *type;
    } names[] = {
        {"mfs#", "fuse.mfs"},
        {"ceph-fuse", "fuse.ceph-fuse"},
        {"squashfuse", "fuse.squashfuse"},
        {"mountpoint-s3", "fuse.mountpoint-s3"},
        {"sshfs#", "fuse.sshfs"},
        {"blobfuse", "fuse.blobfuse2"},
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(mount->type, "fuse") == 0 && starts_with(mount->source, names[i].source))
            return names[i].type;
    return mount->type;
}

void fstype_classify(struct mount *mount)
{
    const char *type = full_type(mount);
    mount->kind = MOUNT_REMOTE;
    mount->traits = starts_with(type, "fuse") ? FS_FUSE : 0;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (is_listed(families[i].types, type)) {
            mount->kind = families[i].kind;
            mount->traits |= families[i].traits;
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
