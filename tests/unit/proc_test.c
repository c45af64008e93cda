#include "sys/cleanup.h"
#include "sys/dir.h"
#include "sys/proc.h"

#include "sandbox.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#define FIELDS "7f00-7f80 r-xp 0000a000 103:2f 4711                       "

static struct map_reader reader_of(const char *path, size_t size)
{
    static char buffer[2 * PATH_MAX];
    return (struct map_reader){.fd = open(path, O_RDONLY), .buffer = buffer, .size = size};
}

static struct map_entry expect_map(struct map_reader *reader, const char *path)
{
    struct map_entry map;
    assert_true(map_reader_next(reader, &map));
    assert_string_equal(map.path, path);
    return map;
}

static void expect_end(struct map_reader *reader)
{
    struct map_entry map;
    assert_false(map_reader_next(reader, &map));
    close(reader->fd);
}

static void every_field_is_read(void **state)
{
    (void)state;
    write_file("maps", FIELDS "/lib/a.so\nffffffffff600000-ffffffffff601000 -w-s 0 00:00 0 \n");
    struct map_reader reader = reader_of("maps", PATH_MAX);
    struct map_entry map = expect_map(&reader, "/lib/a.so");
    assert_int_equal(map.start, 0x7f00);
    assert_int_equal(map.end, 0x7f80);
    assert_int_equal(map.offset, 0xa000);
    assert_int_equal(map.dev, makedev(0x103, 0x2f));
    assert_int_equal(map.ino, 4711);
    assert_int_equal(map.protection, PROT_READ | PROT_EXEC);
    assert_int_equal(map.sharing, MAP_PRIVATE);
    map = expect_map(&reader, "");
    assert_int_equal(map.end, 0xffffffffff601000);
    assert_int_equal(map.protection, PROT_WRITE);
    assert_int_equal(map.sharing, MAP_SHARED);
    expect_end(&reader);
}

/* Over all these sizes, a buffer ends at every place in a line. */
static void paths_come_whole_wherever_the_buffer_ends(void **state)
{
    (void)state;
    write_file("maps", FIELDS "/my  data/a b \n" FIELDS "/a b (deleted)\n" FIELDS
                              "/a (deleted)/b\n" FIELDS "[heap]\n");
    for (size_t size = MAP_LINE_OVERHEAD; size < 4 * (size_t)MAP_LINE_OVERHEAD; size++) {
        struct map_reader reader = reader_of("maps", size);
        assert_false(expect_map(&reader, "/my  data/a b ").is_deleted);
        assert_true(expect_map(&reader, "/a b").is_deleted);
        assert_false(expect_map(&reader, "/a (deleted)/b").is_deleted);
        expect_map(&reader, "[heap]");
        expect_end(&reader);
    }
}

static void a_path_that_does_not_fit_is_left_out(void **state)
{
    (void)state;
    char path[PATH_MAX] = "/";
    while (strlen(path) + sizeof FIELDS < sizeof path) /* no piece of it may pass for a line */
        memcpy(path + strlen(path), FIELDS, sizeof FIELDS);
    write_file("maps", FIELDS "%s\n" FIELDS "/next\n", path);
    size_t line = strlen(FIELDS) + strlen(path) + 1;
    for (size_t size = MAP_LINE_OVERHEAD; size < line + 2; size++) {
        struct map_reader reader = reader_of("maps", size);
        assert_int_equal(expect_map(&reader, size < line ? "" : path).ino, 4711);
        expect_map(&reader, "/next");
        expect_end(&reader);
    }
}

static void flags_belong_to_the_map_before_them(void **state)
{
    (void)state;
    write_file("smaps", FIELDS "/skipped\nAnonymous: 0 kB\nVmFlags: lo \n" FIELDS
                               "/none\nSize: 4 kB\n" FIELDS "/some\nSize: 4 kB\nVmFlags: rd dd \n");
    struct map_reader reader = reader_of("smaps", MAP_LINE_OVERHEAD);
    expect_map(&reader, "/skipped");
    expect_map(&reader, "/none");
    assert_string_equal(map_reader_flags(&reader), "");
    expect_map(&reader, "/some");
    assert_string_equal(map_reader_flags(&reader), " rd dd ");
    expect_end(&reader);
}

static void the_kernels_own_list_is_understood(void **state)
{
    (void)state;
    write_file("a file", "text");
    AUTO_CLOSE int file = open("a file", O_RDONLY);
    void *address = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, 0);
    assert_int_equal(madvise(address, 1, MADV_RANDOM), 0);
    assert_int_equal(unlink("a file"), 0);

    char buffer[PATH_MAX];
    AUTO_CLOSE int fd = proc_open(getpid(), "smaps");
    struct map_reader reader = {.fd = fd, .buffer = buffer, .size = sizeof buffer};
    struct map_entry map;
    do
        assert_true(map_reader_next(&reader, &map));
    while (map.start != (uintptr_t)address);
    assert_string_equal(map.path, in_sandbox("a file"));
    assert_true(map.is_deleted);
    assert_contains(map_reader_flags(&reader), " rr");
}

static void a_directory_lists_each_entry_once(void **state)
{
    (void)state;
    enum { FILES = 100 };
    char longest[NAME_MAX + 1];
    for (int i = 0; i < FILES; i++) {
        snprintf(longest, sizeof longest, "%0*d", NAME_MAX - i, i);
        write_file(longest, "text");
    }
    AUTO_CLOSE int fd = open(".", O_RDONLY | O_DIRECTORY);
    struct dir_reader dir = {.fd = fd};
    int times_seen[FILES] = {0};
    for (const char *name; (name = dir_reader_next(&dir));) {
        struct stat status;
        assert_int_equal(stat(name, &status), 0);
        assert_int_equal(dir.ino, status.st_ino);
        times_seen[strtol(name, NULL, 10)]++;
    }
    for (int i = 0; i < FILES; i++)
        assert_int_equal(times_seen[i], 1);
    assert_null(dir_reader_next(&(struct dir_reader){.fd = -1}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(every_field_is_read),
        sandboxed_test(paths_come_whole_wherever_the_buffer_ends),
        sandboxed_test(a_path_that_does_not_fit_is_left_out),
        sandboxed_test(flags_belong_to_the_map_before_them),
        sandboxed_test(the_kernels_own_list_is_understood),
        sandboxed_test(a_directory_lists_each_entry_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
