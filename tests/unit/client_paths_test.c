/* What the library makes of the paths that programs pass. */
#include "client/paths.h"
#include "sys/cleanup.h"
#include "sys/sqlite_format.h"

#include "sandbox.h"

#include <errno.h>

static void assert_expands(int dirfd, const char *path, const char *expected)
{
    struct path full;
    assert_int_equal(path_expand(dirfd, path, &full), 0);
    assert_string_equal(full.text, expected);
}

static void paths_become_absolute_and_keep_their_meaning(void **state)
{
    (void)state;
    make_dirs("dir/");
    AUTO_CLOSE int dir = open("dir", O_RDONLY);
    AUTO_CLOSE int root = open("/", O_RDONLY);
    assert_expands(AT_FDCWD, "//a/./b//.c/", "/a/b/.c");
    assert_expands(AT_FDCWD, "/.", "/");
    assert_expands(AT_FDCWD, "./link/../a", in_sandbox("link/../a"));
    assert_expands(dir, "a", in_sandbox("dir/a"));
    assert_expands(dir, "/a", "/a");
    assert_expands(root, "a", "/a");
}

static void paths_that_name_no_file_are_refused(void **state)
{
    (void)state;
    struct path full;
    char path[SHORT_PATH_MAX] = "";
    assert_int_equal(path_expand_file(AT_FDCWD, "a/", &full), -EISDIR);
    assert_int_equal(path_expand_file(AT_FDCWD, "a/.", &full), -EISDIR);
    assert_int_equal(path_expand_file(AT_FDCWD, "", &full), -EISDIR);
    assert_int_equal(path_expand_file(AT_FDCWD, NULL, &full), -EFAULT);
    assert_int_equal(path_expand_file(INT_MAX, "a", &full), -ENOENT);

    memset(path, 'a', SHORT_PATH_MAX - strlen(sandbox) - sizeof "/");
    assert_int_equal(path_expand_file(AT_FDCWD, path, &full), 0);
    assert_int_equal(strlen(full.text), SHORT_PATH_MAX - 1);
    path[strlen(path)] = 'a';
    assert_int_equal(path_expand_file(AT_FDCWD, path, &full), -ENAMETOOLONG);
}

static void a_last_link_is_followed_unless_asked_not_to(void **state)
{
    (void)state;
    char real[SHORT_PATH_MAX];
    write_file("file", "text");
    assert_int_equal(symlink("file", "link"), 0);
    assert_int_equal(path_resolve(AT_FDCWD, "link", 0, real), 0);
    assert_string_equal(real, in_sandbox("file"));
    assert_int_equal(path_resolve(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, real), 0);
    assert_string_equal(real, in_sandbox("link"));
    assert_int_equal(path_resolve(AT_FDCWD, "none", 0, real), -ENOENT);
}

static void paths_through_descriptors_are_known_by_whole_parts(void **state)
{
    (void)state;
    static const char *const through[] = {"/dev/fd/3",
                                          "/dev/fd",
                                          "/dev/.//fd/3",
                                          "/proc/self/fd/3",
                                          "/proc/self/fdinfo/3",
                                          "/proc/12/fd/",
                                          "/proc/12/task/13/fd/3",
                                          "/proc/thread-self/fd/3",
                                          "../proc/12/fd/3",
                                          "self/fd/3",
                                          "/host/proc/12/fd/3",
                                          "/proc/self/task/../fd/3",
                                          "/proc/1/root/dev/fd/3"};
    static const char *const ordinary[] = {"/data/preproc/fdr.csv",
                                           "/home/dev/fd_maps/1",
                                           "/data/proc/scans/fd/3",
                                           "/data/12/fd/3",
                                           "/data/preproc/12/fd/3",
                                           "/data/fd/dev/3",
                                           "/dev/fd0",
                                           "/dev/shm/fd",
                                           "/proc/self/maps",
                                           "",
                                           NULL};
    for (size_t i = 0; i < sizeof through / sizeof *through; i++)
        if (!path_names_descriptor(through[i]))
            fail_msg("%s was missed", through[i]);
    for (size_t i = 0; i < sizeof ordinary / sizeof *ordinary; i++)
        if (path_names_descriptor(ordinary[i]))
            fail_msg("%s was mistaken", ordinary[i]);
}

static void the_side_files_of_sqlite_are_known_by_their_suffix(void **state)
{
    (void)state;
    size_t length;
    assert_int_equal(sqlite_side_file_of("/a-wal/my-db-journal", &length), SQLITE_JOURNAL);
    assert_int_equal(length, strlen("/a-wal/my-db"));
    assert_int_equal(sqlite_side_file_of("db-wal", &length), SQLITE_WAL);
    assert_int_equal(sqlite_side_file_of("db-shm", &length), SQLITE_SHM);
    assert_int_equal(sqlite_side_file_of("db-wal/db", &length), SQLITE_NO_SIDE_FILE);
    assert_int_equal(sqlite_side_file_of("db-walk", &length), SQLITE_NO_SIDE_FILE);
    assert_int_equal(sqlite_side_file_of("db", &length), SQLITE_NO_SIDE_FILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(paths_become_absolute_and_keep_their_meaning),
        sandboxed_test(paths_that_name_no_file_are_refused),
        sandboxed_test(a_last_link_is_followed_unless_asked_not_to),
        cmocka_unit_test(paths_through_descriptors_are_known_by_whole_parts),
        cmocka_unit_test(the_side_files_of_sqlite_are_known_by_their_suffix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
