#include "node/memory.h"

#include "node/cgroup.h"
#include "sandbox.h"

#define MIB (UINT64_C(1) << 20U)

/* The limit, or 0, when a hierarchy of `type` is mounted at "cgroup", showing the groups from
 * `root` down. */
static uint64_t limit_with(const char *type, const char *root, const char *membership)
{
    write_file("table", "2 1 0:30 %s %s rw - %s cgroup rw\n", root, in_sandbox("cgroup"), type);
    write_file("membership", "%s", membership);
    struct mounts *mounts = NULL;
    assert_int_equal(mounts_read("table", &mounts), 0);
    uint64_t limit = (uint64_t)cgroup_memory_limit(mounts, "membership").value;
    mounts_free(mounts);
    return limit;
}

static void a_v2_limit_may_sit_on_an_ancestor(void **state)
{
    (void)state;
    write_file("cgroup/job/step/memory.max", "max\n");
    assert_int_equal(limit_with("cgroup2", "/", "0::/job/step\n"), 0);
    write_file("cgroup/job/memory.max", "5000\n");
    assert_int_equal(limit_with("cgroup2", "/", "0::/job/step\n"), 5000);
    write_file("cgroup/job/step/memory.high", "4000\n");
    assert_int_equal(limit_with("cgroup2", "/", "0::/job/step\n"), 4000);
}

static void v1_follows_the_memory_controller(void **state)
{
    (void)state;
    write_file("cgroup/memory.limit_in_bytes", "9223372036854771712\n");
    write_file("cgroup/job/memory.limit_in_bytes", "7000\n");
    write_file("cgroup/other/memory.limit_in_bytes", "1000\n");
    assert_int_equal(limit_with("cgroup", "/", "5:cpu:/other\n4:blkio,memory:/job\n0::/\n"), 7000);
}

static void a_container_sees_its_own_group_at_the_top(void **state)
{
    (void)state;
    write_file("cgroup/memory.limit_in_bytes", "3000\n");
    assert_int_equal(limit_with("cgroup", "/docker/ab", "4:memory:/docker/ab\n"), 3000);
    assert_int_equal(limit_with("cgroup", "/docker/ab", "4:memory:/docker/abc\n"), 0);
}

static void slurm_lowers_the_limit(void **state)
{
    (void)state;
    uint64_t unlimited = memory_limit();
    assert_in_range(unlimited, 16 * MIB, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    setenv("SLURM_MEM_PER_NODE", "0", 1);
    assert_int_equal(memory_limit(), unlimited);
    setenv("SLURM_MEM_PER_NODE", "12", 1);
    assert_int_equal(memory_limit(), 12 * MIB);
    unsetenv("SLURM_MEM_PER_NODE");
    setenv("SLURM_MEM_PER_CPU", "2", 1);
    setenv("SLURM_CPUS_ON_NODE", "4", 1);
    assert_int_equal(memory_limit(), 8 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_v2_limit_may_sit_on_an_ancestor),
        sandboxed_test(v1_follows_the_memory_controller),
        sandboxed_test(a_container_sees_its_own_group_at_the_top),
        sandboxed_test(slurm_lowers_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
