/* What lies under a path, on made-up /proc and /sys trees. */
#include "node/chain.h"
#include "probe/advice.h"
#include "sandbox.h"

#define PCI "devices/pci0000:00/0000:00:04.0"

/* The host's own directories are out of sight, and two disks differ in size. */
static uint64_t totals(const char *path)
{
    if (strncmp(path, "/var/lib/docker", strlen("/var/lib/docker")) == 0)
        return 0;
    return strcmp(path, "/pod") == 0 || strcmp(path, "/pod/etc/hosts") == 0 ? 2 : 1;
}

/* `dir` is the device's own, under sys/. */
static void add_device(const char *number, const char *dir)
{
    char path[PATH_MAX];
    char link[PATH_MAX];
    snprintf(path, sizeof path, "sys/%s/dev", dir);
    write_file(path, "%s\n", number);
    snprintf(path, sizeof path, "../../%s", dir);
    for (int by_name = 0; by_name < 2; by_name++) {
        snprintf(link, sizeof link, by_name ? "sys/class/block/%s" : "sys/dev/block/%s",
                 by_name ? strrchr(dir, '/') + 1 : number);
        make_dirs(link);
        assert_int_equal(symlink(path, link), 0);
    }
}

static void add_slave(const char *volume, const char *part)
{
    char link[PATH_MAX];
    char target[PATH_MAX];
    snprintf(link, sizeof link, "sys/devices/virtual/block/%s/slaves/%s", volume, part);
    snprintf(target, sizeof target, "../../../../../class/block/%s", part);
    make_dirs(link);
    assert_int_equal(symlink(target, link), 0);
}

#define ISCSI "devices/platform/host3/session1"

static void add_devices(void)
{
    add_device("259:0", PCI "/nvme/nvme0/nvme0n1");
    add_device("259:1", PCI "/nvme/nvme0/nvme0n1/nvme0n1p1");
    write_file("sys/" PCI "/nvme/nvme0/nvme0n1/nvme0n1p1/partition", "1\n");
    write_file("sys/" PCI "/nvme/nvme0/nvme0n1/device/model", "Amazon Elastic Block Store    \n");
    add_device("259:2", PCI "/nvme/nvme1/nvme1n1");
    write_file("sys/" PCI "/nvme/nvme1/nvme1n1/device/model", "Amazon EC2 NVMe Instance Storage\n");
    write_file("sys/" PCI "/nvme/nvme1/nvme1n1/device/transport", "pcie\n");
    add_device("259:3", "devices/virtual/nvme-subsystem/nvme-subsys2/nvme2n1");
    write_file("sys/devices/virtual/nvme-subsystem/nvme-subsys2/nvme2n1/device/nvme2/transport",
               "tcp\n");
    write_file("sys/devices/virtual/nvme-subsystem/nvme-subsys2/nvme2n1/device/nvme2/address",
               "traddr=192.0.2.7,trsvcid=4420\n");
    add_device("251:0", "devices/rbd/0/block/rbd0");
    add_device("8:0", PCI "/ata1/host0/target0:0:0/0:0:0:0/block/sda");
    write_file("sys/" PCI "/ata1/host0/target0:0:0/0:0:0:0/block/sda/queue/rotational", "1\n");
    add_device("8:16", ISCSI "/target3:0:0/3:0:0:1/block/sdb");
    write_file("sys/" ISCSI "/connection1:0/iscsi_connection/connection1:0/persistent_address",
               "192.0.2.9\n");
    add_device("8:32", PCI "/host5/rport-5:0-0/target5:0:0/5:0:0:1/block/sdc");
    add_device("254:0", PCI "/virtio1/block/vda");
    write_file("sys/" PCI "/virtio1/block/vda/queue/rotational", "1\n");
    add_device("253:0", "devices/virtual/block/dm-0");
    write_file("sys/devices/virtual/block/dm-0/dm/name", "vg-mixed\n");
    add_slave("dm-0", "nvme1n1");
    add_slave("dm-0", "sdb");
    add_device("7:0", "devices/virtual/block/loop0");
    write_file("sys/devices/virtual/block/loop0/loop/backing_file", "/nfs/image\n");
    add_device("7:1", "devices/virtual/block/loop1");
    write_file("sys/devices/virtual/block/loop1/loop/backing_file", "/cycle/image\n");
}

static struct chain chain_at(const char *path)
{
    struct mounts *mounts;
    struct chain chain;
    assert_int_equal(mounts_read(FIXTURES "/mountinfo/storage", &mounts), 0);
    chain_of(&(struct machine){mounts, "sys", totals}, path, &chain, (char[PATH_MAX]){""});
    mounts_free(mounts);
    return chain;
}

static void each_kind_of_storage_is_told_with_its_layers_and_its_server(void **state)
{
    static const struct {
        const char *path, *expected;
    } cases[] = {
        {"/nfs/a", "network files.example: NFS"},
        {"/nfs6", "network 2001:db8::1: NFS"},
        {"/ceph", "network 192.0.2.1: CephFS"},
        {"/ceph-new", "network 192.0.2.2: CephFS"},
        {"/ceph-fuse", "network : FUSE > CephFS"},
        {"/lustre", "network 192.0.2.3: Lustre"},
        {"/gpfs", "network : GPFS"},
        {"/beegfs", "network mgmt1: BeeGFS"},
        {"/pod/workspace", "network eu.example.net: bind mount > FUSE > MooseFS"},
        {"/sshfs", "network lab: FUSE > sshfs"},
        {"/smb", "network nas: SMB"},
        {"/", "network : xfs > cloud disk"},
        {"/instance", "local : ext4 > NVMe disk"},
        {"/fabric", "network 192.0.2.7: xfs > NVMe over a network"},
        {"/rbd", "network : ext4 > Ceph RBD"},
        {"/hdd", "local : ext4 > disk"},
        {"/iscsi", "network 192.0.2.9: xfs > iSCSI disk"},
        {"/san", "network : xfs > Fibre Channel disk"},
        {"/virtio", "unknown : ext4 > virtual disk"},
        {"/lvm", "network 192.0.2.9: btrfs > device mapper > iSCSI disk"},
        {"/image", "network files.example: squashfs > loop device > NFS"},
        {"/pod/root", "network : overlay > bind mount > ext4 > Ceph RBD"},
        {"/layers", "network files.example: overlay > squashfs > loop device > NFS"},
        {"/host", "unknown : virtiofs"},
        {"/dev/shm", "memory : tmpfs"},
    };
    (void)state;
    add_devices();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct chain chain = chain_at(cases[i].path);
        char text[1024];
        int length =
            snprintf(text, sizeof text, "%s %s:", storage_kind_name(chain.kind), chain.server);
        for (size_t j = 0; j < chain.count; j++)
            length += snprintf(text + length, sizeof text - (size_t)length, "%s %s", j ? " >" : "",
                               chain.layers[j].type);
        assert_string_equal(text, cases[i].expected);
    }
    assert_int_equal(chain_at("/cycle").kind, STORAGE_UNKNOWN);
    assert_string_equal(chain_at("/").layers[1].name, "nvme0n1, Amazon Elastic Block Store");
}

static bool is_local_at(const char *path, double latency, bool warned)
{
    static struct path_result result;
    path_result_start(&result, path);
    result.chain = chain_at(path);
    result.figures[FIG_RANDOM_READ] = latency;
    assert_int_equal(disagreement(&result) != NULL, warned);
    return is_really_local(&result);
}

static void the_label_and_the_measurement_are_held_against_each_other(void **state)
{
    (void)state;
    add_devices();
    assert_true(is_local_at("/instance", 0.08, false));
    assert_false(is_local_at("/instance", 2, true));
    assert_true(is_local_at("/hdd", 8, false));
    assert_true(is_local_at("/virtio", 0.1, false));
    assert_false(is_local_at("/virtio", 8, true)); /* it only claims to spin */
    assert_false(is_local_at("/nfs", 0.1, true));
    assert_false(is_local_at("/", 0.6, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(each_kind_of_storage_is_told_with_its_layers_and_its_server),
        sandboxed_test(the_label_and_the_measurement_are_held_against_each_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
