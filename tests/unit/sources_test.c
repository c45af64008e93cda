/* How originals are read on file systems that cannot be mounted here. A table of mounts passes the
 * sandbox off as each. */
#include "fetch/sources.h"

#include "cache/quota.h"
#include "sandbox.h"
#include "shm/names.h"

#include <sys/sysmacros.h>

enum { CAPACITY = 1 << 12, SIZE = MIB };

struct rig {
    struct cache cache;
    struct sources *sources;
    struct source *source;
};

/* Static, as the helper's sources are never freed. */
static struct rig rigs[2];

static void open_as(const char *type, struct rig *rig)
{
    struct mounts *mounts = NULL;
    struct stat st;
    assert_int_equal(stat("data", &st), 0);
    write_file("table", "1 0 %u:%u / / rw - %s server:/ rw\n", major(st.st_dev), minor(st.st_dev),
               type);
    assert_int_equal(mounts_read("table", &mounts), 0);
    assert_int_equal(cache_open(in_sandbox(type), CAPACITY, &rig->cache), 0);
    struct shm *shm = rig->cache.shm;
    struct run *run = rig->cache.run;
    rig->sources = sources_new(&rig->cache, scope_new(shm, run, mounts, (struct scope_rules){0}));
    rig->source = source_get(rig->sources, name_add(shm, run, in_sandbox("data")), true);
}

static void nfs_and_cephfs_are_read_without_o_direct(void **state)
{
    (void)state;
    static const char *const types[] = {"nfs4", "ceph"};
    static _Alignas(DISK_BLOCK) char buffer[SIZE];
    write_file("data", "%*s", SIZE, "end");
    for (size_t i = 0; i < 2; i++) {
        struct rig *rig = &rigs[i];
        open_as(types[i], rig);
        memset(buffer, 0, SIZE);
        assert_int_equal(source_read(rig->source, READ_TO_KEEP, buffer, SIZE, 0), SIZE);
        assert_memory_equal(buffer + SIZE - 3, "end", 3);
        assert_false(fcntl(source_reader(rig->source, READ_TO_KEEP), F_GETFL) & O_DIRECT);
        source_release(rig->sources, rig->source, true);
        cache_close(&rig->cache);
    }
}

static void a_file_that_takes_no_room_may_be_on_tape(void **state)
{
    (void)state;
    static const struct {
        uint64_t size, blocks;
        fs_traits traits;
        bool offline;
    } cases[] = {
        {MIB, 1, FS_TAPE, true},  {100, 1, FS_TAPE, true},     {8192, 0, FS_TAPE, true},
        {100, 0, FS_TAPE, false}, {MIB, 2048, FS_TAPE, false}, {MIB, 1, 0, true},
        {MIB, 0, 0, true},        {8192, 0, 0, false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct source source = {.traits = cases[i].traits,
                                .attrs = {.size = cases[i].size, .blocks = cases[i].blocks}};
        assert_int_equal(source_may_be_offline(&source), cases[i].offline);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(nfs_and_cephfs_are_read_without_o_direct),
        cmocka_unit_test(a_file_that_takes_no_room_may_be_on_tape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
