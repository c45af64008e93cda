/* Lists of paths and files of hosts, as people write them. */
#include "cluster/hostlist.h"
#include "listed.h"

#define BOM "\xef\xbb\xbf"

static char result[4096];

static const char *hosts_at(const char *path)
{
    struct string_list names = {0};
    struct error error;
    if (hostfile_read(path, &names, &error) < 0) {
        snprintf(result, sizeof result, "%s", error.text);
    } else {
        char *list = hostlist_compress(&names);
        snprintf(result, sizeof result, "%s", list);
        free(list);
    }
    string_list_clear(&names);
    return result;
}

static const char *hosts_in(const char *text)
{
    write_file("hosts", "%s", text);
    return hosts_at("hosts");
}

static const char *paths_at(const char *path)
{
    return listed_in(path, "lists");
}

static const char *paths_in(const char *text)
{
    write_file("lists/list", "%s", text);
    return paths_at("lists/list");
}

static void hosts_are_the_same_however_they_are_written(void **state)
{
    static const char *const texts[] = {
        "n1\nn2\nn3\n",
        (BOM "n1\r\nn2\r\n\r\nn3"),
        "# ours\n  n1  # the old one\n\tn[2-3]\n",
        "\"n1\", 'n2',n3\n",
        "n1 slots=4 max_slots=8\nn2:4,n3:16\n",
        "n1 slots=4,n[2,3] slots=4\n",
        "n3\nn3\nn1\nn1\nn2\n",
    };
    (void)state;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_string_equal(hosts_in(texts[i]), "n[1-3]");
    assert_string_equal(hosts_in("ada@ws.example\nfe80::1\n"), "ada@ws.example,fe80::1");
}

static void a_bad_host_is_named_with_its_line(void **state)
{
    (void)state;
    assert_contains(hosts_in("n1\n\n-oProxyCommand\n"), "line 3, '-oProxyCommand': a host name");
    assert_contains(hosts_in("n1 4\n"), "line 1, '4': write one host a line");
    assert_contains(hosts_in("n1 idle\n"), "line 1, 'idle': write one host a line");
    assert_contains(hosts_in("n1,4\n"), "line 1, '4': a number is no host");
    assert_contains(hosts_in("n1\rn2\r"), "line 1: not plain text");
    assert_string_equal(hosts_in("# none\n"), "names no host");
    assert_string_equal(hosts_at("missing"), "No such file or directory");
}

static void paths_are_the_same_however_they_are_written(void **state)
{
    static const char *const texts[] = {
        "/home/ada/a b\n/c\n",
        BOM "/home/ada/a b\r\n\r\n/c",
        "/home/ada/a b\r/c\r",
        "# the first\n  \"/home/ada/a b\"  \n'/c' # the last\n",
        "\"/home/ada/a b\" # it is \"good\"\n" BOM "/c\n",
        "~/a b # the first\n/c\n/c\n",
    };
    (void)state;
    setenv("HOME", "/home/ada", 1);
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_string_equal(paths_in(texts[i]), "/home/ada/a b|/c|");
    assert_string_equal(paths_in("/scan #2.tif\n"), "/scan #2.tif|");
    write_file("~/odd # name", "x");
    assert_string_equal(paths_in("~/odd # name\n"), "~/odd # name|");
    write_file("lists/c # d", "x");
    assert_string_equal(paths_in("c # d\n"), "lists/c # d|");
}

static void a_blank_line_does_not_decide_where_relative_paths_start(void **state)
{
    (void)state;
    write_file("here", "x");
    assert_string_equal(paths_in("\nhere\n"), "here|");
}

static void so_are_those_of_a_star_file(void **state)
{
    static const char *const texts[] = {
        "data_\nloop_\n_rlnImageName #1\n1@/a.mrcs\n2@/a.mrcs\n",
        BOM "# version 30001\r\n\r\nDATA_particles\r\n LOOP_ \r\n_RLNIMAGENAME\r\n'1@/a.mrcs'\r\n",
        "# old\rdata_\rloop_\r_rlnImageName\r1@/a.mrcs\r",
    };
    (void)state;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        assert_string_equal(paths_in(texts[i]), "/a.mrcs|");
    assert_string_equal(paths_in("data_\nloop_\n_rlnMicrographName\n/a\ndata_2024/b\n/c\n"),
                        "/a|data_2024/b|/c|");
}

static void what_is_too_large_is_refused(void **state)
{
    (void)state;
    assert_string_equal(hosts_at("/dev/zero"), "it is larger than 16 MiB");
    assert_contains(hosts_in("n[1-70000]\n"), "over 65,536 hosts");
    assert_contains(paths_at("/dev/zero"), "it is not text");
    write_file("lists/list", "/a\n/%020000d\n", 0);
    assert_string_equal(paths_at("lists/list"), "line 2: it is longer than 16 KiB");
    assert_int_equal(truncate("lists/list", (off_t)17 << 30), 0);
    assert_string_equal(paths_at("lists/list"), "the list is larger than 16 GiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(hosts_are_the_same_however_they_are_written),
        sandboxed_test(a_bad_host_is_named_with_its_line),
        sandboxed_test(paths_are_the_same_however_they_are_written),
        sandboxed_test(a_blank_line_does_not_decide_where_relative_paths_start),
        sandboxed_test(so_are_those_of_a_star_file),
        sandboxed_test(what_is_too_large_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
