#include "util/replace.h"

#include "sandbox.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>

static void assert_reads(int fd, const char *expected)
{
    char text[64] = "";
    assert_true(read(fd, text, sizeof text - 1) >= 0);
    assert_string_equal(text, expected);
    close(fd);
}

static void a_reader_keeps_the_old_file_and_the_new_is_private(void **state)
{
    (void)state;
    write_file("file", "old and long");
    chmod("file", 0644);
    int reader = open("file", O_RDONLY);
    assert_int_equal(replace_file("file", "new", 3), 0);
    assert_reads(reader, "old and long");
    assert_reads(open("file", O_RDONLY), "new");
    struct stat status;
    assert_int_equal(stat("file", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
}

static void a_link_is_followed_and_kept(void **state)
{
    (void)state;
    make_dirs("folder/");
    assert_int_equal(symlink("target", "folder/link"), 0);
    assert_int_equal(replace_file("folder/link", "one", 3), 0);
    assert_int_equal(replace_file("folder/link", "two", 3), 0);
    assert_reads(open("folder/target", O_RDONLY), "two");
    assert_int_equal(symlink("loop", "loop"), 0);
    assert_int_equal(replace_file("loop", "", 0), -ELOOP);
}

static void a_fifo_or_an_open_file_is_written_to(void **state)
{
    (void)state;
    assert_int_equal(mkfifo("fifo", 0600), 0);
    int reader = open("fifo", O_RDONLY | O_NONBLOCK);
    assert_int_equal(replace_file("fifo", "data", 4), 0);
    assert_reads(reader, "data");

    write_file("log", "before ");
    int log = open("log", O_RDONLY);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", log);
    assert_int_equal(replace_file(path, "after", 5), 0);
    assert_reads(log, "before after");
}

static void a_failure_leaves_the_old_file_and_nothing_else(void **state)
{
    (void)state;
    write_file("file", "old");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max});
    int error = replace_file("file", "too long", 8);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(error, -EFBIG);
    assert_reads(open("file", O_RDONLY), "old");

    assert_int_equal(replace_file("missing/file", "", 0), -ENOENT);
    assert_int_equal(replace_file(".", "", 0), -EISDIR);
    glob_t found;
    assert_int_equal(glob(".hither-*", 0, NULL, &found), GLOB_NOMATCH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_reader_keeps_the_old_file_and_the_new_is_private),
        sandboxed_test(a_link_is_followed_and_kept),
        sandboxed_test(a_fifo_or_an_open_file_is_written_to),
        sandboxed_test(a_failure_leaves_the_old_file_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
