#include "settings/sources.h"

#include "sandbox.h"

static struct settings settings;
static struct error error;

static bool read_as(const char *path, const char *host)
{
    settings_free(&settings);
    settings = (struct settings){0};
    return config_read(&(struct draft){.settings = &settings}, path, host, 1, &error) == 0;
}

static bool read_text(const char *text)
{
    write_file("config.ini", "%s", text);
    return read_as("config.ini", "node7.cluster.example");
}

static void assert_cache(const char *text, const char *cache)
{
    if (!read_text(text))
        fail_msg("%s", error.text);
    assert_string_equal(settings.cache ? settings.cache : "unset", cache);
}

static void assert_refused(const char *text, const char *message)
{
    assert_false(read_text(text));
    assert_contains(error.text, message);
    assert_null(strchr(error.text, '\n'));
}

static void every_kind_of_value_is_read(void **state)
{
    (void)state;
    assert_true(read_as(FIXTURES "/config/site.ini", "gpu05"));
    assert_string_equal(settings.cache, "/local/hither");
    assert_int_equal(settings.cache_size, UINT64_C(200) << 30U);
    assert_int_equal(settings.cache_reserve, 1500000000);
    assert_int_equal(settings.recheck, 90000000);
    assert_int_equal(settings.skips.count, 2);
    assert_string_equal(settings.skips.items[1], "checkpoints");
    assert_true(settings.quiet);
}

static void a_host_section_wins_on_its_hosts(void **state)
{
    (void)state;
    assert_true(read_as(FIXTURES "/config/site.ini", "GPU03.example.org"));
    assert_string_equal(settings.cache, "/nvme/hither");
    assert_int_equal(settings.skips.count, 1);
    assert_int_equal(settings.recheck, 90000000);

    assert_cache("[host node7]\ncache=/host\n[run]\ncache=/all\n", "/host");
    assert_cache("[Host a, *.example] # ours\ncache=/host\n", "/host");
    assert_cache("[host node7.other.example node70]\ncache=/host\ncache-size=bad\n", "unset");
    write_file("config.ini", "[host node7.cluster.example]\ncache=/host\n");
    assert_true(read_as("config.ini", "node7"));
    assert_string_equal(settings.cache, "/host");
}

static void files_are_read_as_people_save_them(void **state)
{
    (void)state;
    assert_cache("\xef\xbb\xbf[ RUN ]\r\nCache_Size = 1G\r\n\tCACHE: /a/\r\n", "/a");
    assert_cache("\xef\xbb\xbf"
                 "cache = /a",
                 "/a");
    assert_cache("cache = /a b#c;d  # why\n  ; more\n", "/a b#c;d");
    assert_cache("cache = \"/a ; b # c\" ; why\n", "/a ; b # c");
    assert_cache("cache = '/a=b'\n", "/a=b");
    assert_cache("cache = # none\n", "unset");
}

static void long_lines_are_read_whole(void **state)
{
    (void)state;
    write_file("config.ini", "# %0900d\n[host %0900d here]\ncache = /%0900d\n", 0, 0, 7);
    assert_true(read_as("config.ini", "here"));
    assert_int_equal(strlen(settings.cache), 901);
    assert_int_equal(settings.cache[900], '7');
}

static void dirs_may_use_home_and_variables(void **state)
{
    (void)state;
    setenv("HOME", "/home/ada/", 1);
    setenv("USER", "ada", 1);
    assert_cache("cache = ~/c\n", "/home/ada/c");
    assert_cache("cache = /s/$USER/${USER}2/$\n", "/s/ada/ada2/$");
    assert_refused("cache = $NOWHERE/c\n", "names a variable that is not set");
    assert_refused("cache = /${USER\n", "config.ini:1: cache");
    assert_refused("cache = c\n", "must start with / or ~");
}

static void a_path_that_this_node_lacks_is_passed_over(void **state)
{
    (void)state;
    setenv("HERE", sandbox, 1);
    assert_true(read_text("path = $HERE/missing\npath = $NOWHERE\npath = $HERE\n"));
    assert_int_equal(settings.paths.count, 1);
    assert_string_equal(settings.paths.items[0], sandbox);
    assert_refused("path = $HERE/config.ini\n", "not a folder");
}

static void mistakes_are_named_with_their_line(void **state)
{
    (void)state;
    assert_refused("\n# x\ncache-szie = 1G\nbad",
                   "config.ini:3: 'cache-szie': unknown key; did you mean 'cache-size'?");
    assert_refused("[host other]\ncolour = red\n", "config.ini:2: 'colour': unknown key");
    assert_refused("cache-size = lots\n", "config.ini:1: cache-size 'lots': not a size");
    assert_refused("quiet\nrecheck = 0\n", "config.ini:1: 'quiet': expected KEY = VALUE");
    assert_refused("recheck = 0\nquiet", "config.ini:2: 'quiet': expected KEY = VALUE");
    assert_refused("cache = \"/a\n", "config.ini:1: 'cache': a value in quotes");
    assert_refused("skip =\xc2\xa0*.log\n", "no-break space");
    assert_refused("skip = \xe2\x80\x9c*.log\xe2\x80\x9d\n", "curly quote");
    assert_refused("skip = *.a, *.b\n", "looks like several values");
    assert_refused("path = /a:/b\n", "looks like several values");
    assert_true(read_text("skip = 'a, b'\n"));
    assert_refused("[run\n", "config.ini:1: '[run': a section heading");
    assert_refused("[node7]\n", "config.ini:1: 'node7': unknown section");
    assert_refused("[host node[01-16]]\n", "ranges of numbers");
    assert_refused("cache = /a\rquiet = yes\r", "config.ini:1: not plain text");
}

static void what_is_no_config_file_is_refused(void **state)
{
    (void)state;
    write_file("config.ini", "\xff\xfe#%c\n%c", 0, 0);
    assert_false(read_as("config.ini", "node"));
    assert_contains(error.text, "save the file as UTF-8");
    assert_false(read_as(".", "node"));
    assert_contains(error.text, "Is a directory");
    assert_false(read_as("/dev/zero", "node"));
    assert_contains(error.text, "larger than 1 MiB");
    assert_true(read_as("missing.ini", "node"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(every_kind_of_value_is_read),
        sandboxed_test(a_host_section_wins_on_its_hosts),
        sandboxed_test(files_are_read_as_people_save_them),
        sandboxed_test(long_lines_are_read_whole),
        sandboxed_test(dirs_may_use_home_and_variables),
        sandboxed_test(a_path_that_this_node_lacks_is_passed_over),
        sandboxed_test(mistakes_are_named_with_their_line),
        sandboxed_test(what_is_no_config_file_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
