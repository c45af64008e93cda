#include "node/mounts.h"

#include "sandbox.h"

#include <errno.h>
#include <sys/sysmacros.h>

static struct mounts *read_table(const char *path)
{
    struct mounts *mounts = NULL;
    assert_int_equal(mounts_read(path, &mounts), 0);
    return mounts;
}

static void fields_are_unescaped(void **state)
{
    (void)state;
    struct mounts *mounts = read_table(FIXTURES "/mountinfo/cluster");
    assert_int_equal(mounts_count(mounts), 20);
    assert_string_equal(mounts_at(mounts, 0)->point, "/proc");
    assert_string_equal(mounts_find(mounts, "/workspace")->source, "mfs#eu.example.net:9421");
    assert_string_equal(mounts_find(mounts, "/mnt/my - lab\\/file")->type, "fuse.sshfs");
    assert_string_equal(mounts_find(mounts, "/dev/shm")->source, "");
    assert_string_equal(mounts_find(mounts, "/home/ada")->root, "/ada");
    assert_int_equal(mounts_find(mounts, "/lustre")->device, makedev(1234, 567890));
    mounts_free(mounts);
}

static void only_known_types_are_local(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        enum mount_kind kind;
        bool stable_inodes;
    } expected[] = {
        {"/", MOUNT_DISK, true},
        {"/mnt/usb", MOUNT_DISK, false},
        {"/mnt/image", MOUNT_DISK, false},
        {"/container", MOUNT_DISK, false},
        {"/dev/shm", MOUNT_MEMORY, false},
        {"/proc", MOUNT_VIRTUAL, false},
        {"/home", MOUNT_VIRTUAL, false},
        {"/home/ada", MOUNT_REMOTE, true},
        {"/lustre", MOUNT_REMOTE, true},
        {"/workspace", MOUNT_REMOTE, true},
        {"/ceph", MOUNT_REMOTE, true},
        {"/mnt/my - lab\\", MOUNT_REMOTE, false},
        {"/mnt/share", MOUNT_REMOTE, false},
        {"/mnt/new", MOUNT_REMOTE, false},
    };
    struct mounts *mounts = read_table(FIXTURES "/mountinfo/cluster");
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++) {
        const struct mount *mount = mounts_find(mounts, expected[i].path);
        assert_int_equal(mount->kind, expected[i].kind);
        assert_int_equal(!!(mount->traits & FS_STABLE_INODES), expected[i].stable_inodes);
    }
    mounts_free(mounts);
}

static void the_topmost_mount_is_found(void **state)
{
    (void)state;
    struct mounts *mounts = read_table(FIXTURES "/mountinfo/cluster");
    assert_string_equal(mounts_find(mounts, "/lustre2/file")->type, "xfs");
    assert_string_equal(mounts_find(mounts, "/lustre/loc")->type, "lustre");
    assert_string_equal(mounts_find(mounts, "/lustre/local/")->type, "ext4");
    assert_string_equal(mounts_find(mounts, "/data/hidden/file")->type, "gpfs");
    assert_string_equal(mounts_find(mounts, "/stacked/file")->type, "9p");
    assert_null(mounts_find(mounts, ""));
    mounts_free(mounts);
}

static void a_chroot_may_show_no_root(void **state)
{
    (void)state;
    write_file("table", "20 30 0:4 / /proc rw - proc proc rw");
    struct mounts *mounts = read_table("table");
    assert_null(mounts_find(mounts, "/etc"));
    assert_string_equal(mounts_find(mounts, "/proc/1")->type, "proc");
    mounts_free(mounts);
}

static void each_of_5000_mounts_is_found(void **state)
{
    (void)state;
    FILE *table = fopen("table", "we");
    fputs("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n", table);
    for (int i = 2; i <= 5000; i++)
        fprintf(table, "%d 1 0:%d / /pods/%d rw - nfs server:/%d rw\n", i, i, i, i);
    fclose(table);
    struct mounts *mounts = read_table("table");
    assert_int_equal(mounts_count(mounts), 5000);
    for (size_t i = 0; i < 5000; i++)
        assert_ptr_equal(mounts_find(mounts, mounts_at(mounts, i)->point), mounts_at(mounts, i));
    mounts_free(mounts);
}

static void the_real_table_is_read(void **state)
{
    (void)state;
    struct mounts *mounts = read_table(NULL);
    assert_string_equal(mounts_find(mounts, "/proc/self")->type, "proc");
    mounts_free(mounts);
}

static void a_missing_or_empty_table_is_an_error(void **state)
{
    (void)state;
    struct mounts *mounts = NULL;
    assert_int_equal(mounts_read("table", &mounts), -ENOENT);
    write_file("table", "%s", "");
    assert_int_equal(mounts_read("table", &mounts), -ENODATA);
    write_file("table", "1 2 - \n");
    assert_int_equal(mounts_read("table", &mounts), -ENODATA);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(fields_are_unescaped),
        sandboxed_test(only_known_types_are_local),
        sandboxed_test(the_topmost_mount_is_found),
        sandboxed_test(a_chroot_may_show_no_root),
        sandboxed_test(each_of_5000_mounts_is_found),
        sandboxed_test(the_real_table_is_read),
        sandboxed_test(a_missing_or_empty_table_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
