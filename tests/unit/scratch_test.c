#include "node/scratch.h"

#include "sandbox.h"

#include <errno.h>

static struct scratch found[SCRATCH_MAX];

/* A node on which "nfs", "auto" and "ram" are what they say, and the rest of the sandbox is a disk.
 * Nothing outside the sandbox is on any mount. */
static struct mounts *make_node(void)
{
    write_file("table",
               "1 0 8:1 / %s rw - ext4 /dev/sda1 rw\n"
               "2 1 0:2 / %s/nfs rw - nfs server:/ rw\n"
               "3 1 0:3 / %s/auto rw - autofs map rw\n"
               "4 1 0:4 / %s/ram rw - tmpfs tmpfs rw\n",
               sandbox, sandbox, sandbox, sandbox);
    make_dirs("nfs/");
    make_dirs("ram/");
    make_dirs("disk/a/");
    make_dirs("disk/b/");
    struct mounts *mounts = NULL;
    assert_int_equal(mounts_read("table", &mounts), 0);
    return mounts;
}

static void point(const char *variable, const char *name)
{
    setenv(variable, in_sandbox(name), 1);
}

static void the_scheduler_comes_first_and_ram_last(void **state)
{
    (void)state;
    struct mounts *mounts = make_node();
    point("SLURM_TMPDIR", "ram");
    point("PBS_JOBFS", "disk/b");
    setenv("PBS_NCI_JOBFS", "1gb", 1);
    point("LSCRATCH", "disk/a/../b/");
    point("TMPDIR", "disk/a");
    assert_int_equal(scratch_find(mounts, found), 3);
    assert_string_equal(found[0].path, in_sandbox("disk/b"));
    assert_string_equal(found[1].path, in_sandbox("disk/a"));
    assert_string_equal(found[2].path, in_sandbox("ram"));
    assert_false(found[1].in_memory);
    assert_true(found[2].in_memory);
    mounts_free(mounts);
}

static void unfit_places_are_passed_over(void **state)
{
    (void)state;
    static const char *const unfit[] = {"nfs",   "to-nfs", "missing",
                                        "table", "disk/a", "disk/a/tmp"};
    struct mounts *mounts = make_node();
    make_dirs("disk/a/tmp/");
    assert_int_equal(symlink("nfs", "to-nfs"), 0);
    point("HOME", "disk/a");
    for (size_t i = 0; i < sizeof unfit / sizeof *unfit; i++) {
        point("TMPDIR", unfit[i]);
        assert_int_equal(scratch_find(mounts, found), 0);
    }
    point("TMPDIR", "disk/b");
    assert_int_equal(scratch_find(mounts, found), 1);
    mounts_free(mounts);
}

static void a_full_disk_ranks_between_the_others_and_ram(void **state)
{
    (void)state;
    found[0] = (struct scratch){"full ram", .in_memory = true, .nearly_full = true};
    found[1] = (struct scratch){"ram", .in_memory = true};
    found[2] = (struct scratch){"full", .nearly_full = true};
    found[3] = (struct scratch){.path = "first"};
    found[4] = (struct scratch){.path = "second"};
    scratch_rank(found, 5);
    static const char *const order[] = {"first", "second", "full", "ram", "full ram"};
    for (size_t i = 0; i < 5; i++)
        assert_string_equal(found[i].path, order[i]);
}

static void links_are_resolved_up_to_a_remote_mount(void **state)
{
    (void)state;
    struct mounts *mounts = make_node();
    char path[PATH_MAX];
    assert_int_equal(symlink("../b", "disk/a/relative"), 0);
    assert_int_equal(symlink(in_sandbox("disk/a"), "absolute"), 0);
    assert_int_equal(resolve_locally(mounts, in_sandbox("absolute//./relative/"), path), 0);
    assert_string_equal(path, in_sandbox("disk/b"));
    assert_int_equal(resolve_locally(mounts, "/..", path), 0);
    assert_string_equal(path, "/");

    /* These do not exist, so a look at them would have given ENOENT. */
    assert_int_equal(resolve_locally(mounts, in_sandbox("nfs/missing"), path), -EREMOTE);
    assert_int_equal(resolve_locally(mounts, in_sandbox("auto/missing"), path), -EREMOTE);

    assert_int_equal(symlink("loop", "loop"), 0);
    assert_int_equal(resolve_locally(mounts, in_sandbox("loop"), path), -ELOOP);
    assert_int_equal(resolve_locally(mounts, "disk", path), -EINVAL);
    mounts_free(mounts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(the_scheduler_comes_first_and_ram_last),
        sandboxed_test(unfit_places_are_passed_over),
        sandboxed_test(a_full_disk_ranks_between_the_others_and_ram),
        sandboxed_test(links_are_resolved_up_to_a_remote_mount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
