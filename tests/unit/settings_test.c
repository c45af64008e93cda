#include "settings/settings.h"

#include "cli/commands.h"
#include "sandbox.h"
#include "util/text.h"

#define RUN(...) run((const char *[]){"run", __VA_ARGS__, NULL})

static struct settings settings;
static char **command;
static struct error error;

/* Reads the settings with the sandbox as home. */
static int run(const char **argv)
{
    setenv("HOME", sandbox, 1);
    setenv("XDG_CONFIG_DIRS", in_sandbox("site"), 0);
    int argc = 0;
    while (argv[argc])
        argc++;
    settings_free(&settings);
    settings = (struct settings){.usage = &usage_run};
    int code = settings_read(&settings, argc, (char **)argv, &error);
    command = settings.command;
    return code;
}

static void assert_refused(int code, const char *message)
{
    assert_true(code < 0);
    assert_contains(show(error.text).text, message);
}

static void nothing_needs_setting(void **state)
{
    (void)state;
    setenv("HITHER_CACHE", "", 1);
    setenv("HITHER_SHM", "internal", 1);
    assert_int_equal(RUN("job"), 0);
    assert_null(settings.cache);
    assert_int_equal(settings.cache_size, SETTING_UNSET);
    assert_int_equal(settings.cache_reserve, SETTING_UNSET);
    assert_int_equal(settings.recheck, SETTING_UNSET);
    assert_int_equal(settings.paths.count + settings.skips.count, 0);
    assert_false(settings.quiet);
    assert_string_equal(settings.state, in_sandbox(".local/state/hither"));

    setenv("XDG_STATE_HOME", "/var/state", 1);
    assert_int_equal(RUN("job"), 0);
    assert_string_equal(settings.state, "/var/state/hither");
}

static void every_flag_is_read(void **state)
{
    (void)state;
    make_dirs("data/");
    assert_int_equal(symlink("data", "link"), 0);
    assert_int_equal(RUN("--cache=~/c", "--cache-size", "1M", "--cache-reserve=0", "--recheck",
                         "Never", "--path", "link/", "--skip", "~*", "--skip=~/b", "--state", "s/",
                         "-q", "job"),
                     0);
    assert_string_equal(settings.cache, in_sandbox("c"));
    assert_int_equal(settings.cache_size, 1048576);
    assert_int_equal(settings.cache_reserve, 0);
    assert_int_equal(settings.recheck, RECHECK_NEVER);
    assert_string_equal(settings.paths.items[0], in_sandbox("data"));
    assert_string_equal(settings.skips.items[0], "~*");
    assert_string_equal(settings.skips.items[1], in_sandbox("b"));
    assert_string_equal(settings.state, in_sandbox("s"));
    assert_int_equal(access("s", F_OK), -1);
    assert_true(settings.quiet);
}

static void frozen_dirs_keep_their_spelling_and_are_few(void **state)
{
    char many[80] = "";
    (void)state;
    make_dirs("data/");
    assert_int_equal(symlink("data", "link"), 0);
    setenv("HITHER_FROZEN", "data:link/", 1);
    assert_int_equal(RUN("job"), 0);
    assert_int_equal(settings.frozen.count, 2);
    assert_string_equal(settings.frozen.items[1], in_sandbox("link"));
    for (size_t i = 0; i < 33; i++)
        memcpy(many + 2 * i, ".:", sizeof ".:");
    setenv("HITHER_FROZEN", many, 1);
    assert_refused(RUN("job"), "HITHER_FROZEN '.': too many folders");
}

static void options_end_at_the_command(void **state)
{
    (void)state;
    const char *plain[] = {"run", "--recheck", "0", "job", "-q", "--", NULL};
    assert_int_equal(run(plain), 0);
    assert_ptr_equal(command, plain + 3);
    assert_false(settings.quiet);

    const char *marked[] = {"run", "--", "--help", NULL};
    assert_int_equal(run(marked), 0);
    assert_ptr_equal(command, marked + 2);
}

static void the_nearest_source_wins(void **state)
{
    (void)state;
    write_file("site/hither/config.ini",
               "[host *]\ncache=/site\nstate=/site\nrecheck=1\ncache-size=1");
    write_file(".config/hither/config.ini", "cache=/user\nstate=/user\nrecheck=2\nquiet=yes\n");
    setenv("HITHER_CACHE", "/variable", 1);
    setenv("HITHER_STATE", "/variable:too", 1);
    assert_int_equal(RUN("--cache", "/flag", "--quiet=no", "job"), 0);
    assert_string_equal(settings.cache, "/flag");
    assert_string_equal(settings.state, "/variable:too");
    assert_int_equal(settings.recheck, 2000000);
    assert_int_equal(settings.cache_size, 1);
    assert_false(settings.quiet);

    write_file("elsewhere/hither/config.ini", "recheck=3\n");
    setenv("XDG_CONFIG_HOME", in_sandbox("elsewhere"), 1);
    assert_int_equal(RUN("job"), 0);
    assert_int_equal(settings.recheck, 3000000);
}

static void a_list_comes_from_one_source(void **state)
{
    (void)state;
    setenv("HITHER_SKIP", "a::b:", 1);
    assert_int_equal(RUN("job"), 0);
    assert_int_equal(settings.skips.count, 2);
    assert_string_equal(settings.skips.items[1], "b");
    assert_int_equal(RUN("--skip", "c:d", "job"), 0);
    assert_int_equal(settings.skips.count, 1);
    assert_string_equal(settings.skips.items[0], "c:d");
}

static void mistakes_are_explained(void **state)
{
    (void)state;
    assert_refused(RUN("--cahce=x", "job"), "'--cahce=x'; did you mean '--cache'?");
    assert_refused(RUN("-q", "--size", "1G", "job"), "'--size'; did you mean '--cache-size'?");
    assert_refused(RUN("-quiet", "job"), "'-quiet'; did you mean '--quiet'?");
    assert_refused(RUN("--a\nb", "job"), "'--a\\nb'; see 'hither run --help'");
    assert_refused(RUN("--cache"), "--cache needs a value");
    assert_refused(RUN("--cache", "--", "job"), "--cache needs a value");
    assert_refused(RUN("--cache=", "job"), "--cache needs a value");
    assert_refused(RUN("--recheck", "soon", "job"), "--recheck 'soon': not a time");
    assert_refused(RUN("--path", "missing", "job"), "--path 'missing': No such file");
    assert_refused(RUN("--path", "/dev/null", "job"), "not a folder");
    assert_refused(RUN("--skip", "a", "--"), "no command to run");
    setenv("HITHER_CACHE_SIZE", "lots", 1);
    assert_refused(RUN("job"), "HITHER_CACHE_SIZE 'lots': not a size");
    assert_int_equal(RUN("--cache-size=1G", "job"), 0);
}

static void help_has_examples_and_every_option(void **state)
{
    (void)state;
    write_file(".config/hither/config.ini", "broken\n");
    char *argv[] = {(char[]){"run"}, (char[]){"-h"}, NULL};
    char printed[PIPE_BUF];
    setenv("HOME", sandbox, 1);
    int original = begin_capture(STDOUT_FILENO);
    int status = command_start(&usage_run, 2, argv);
    end_capture(STDOUT_FILENO, original, printed, sizeof printed);
    assert_int_equal(status, 0);
    assert_memory_equal(printed, "Examples:\n", 10);
    struct option_list options = usage_options(&usage_run);
    for (size_t i = 0; i < options.count; i++)
        assert_contains(printed, options.items[i]->name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(nothing_needs_setting),
        sandboxed_test(every_flag_is_read),
        sandboxed_test(frozen_dirs_keep_their_spelling_and_are_few),
        sandboxed_test(options_end_at_the_command),
        sandboxed_test(the_nearest_source_wins),
        sandboxed_test(a_list_comes_from_one_source),
        sandboxed_test(mistakes_are_explained),
        sandboxed_test(help_has_examples_and_every_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
