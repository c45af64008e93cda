#include "util/links.h"

#include "sandbox.h"

#include <errno.h>

static char resolved[PATH_MAX];
static char steps[PATH_MAX];

/* Writes each step down, and skips or refuses the entries with those names. */
static int record(void *context, enum link_step step, const char *path, const char *rest)
{
    (void)context;
    (void)rest;
    const char *name = basename(path);
    size_t used = strlen(steps);
    snprintf(steps + used, sizeof steps - used, "%c%s ", "+@^"[step], name);
    if (step == STEP_ENTER && strcmp(name, "skipped") == 0)
        return STEP_SKIP;
    return strcmp(name, "refused") == 0 ? -EREMOTE : 0;
}

static int walk(const char *path)
{
    steps[0] = '\0';
    return walk_links(path, record, NULL, resolved);
}

static void make_link(const char *target, const char *path)
{
    assert_int_equal(symlink(target, path), 0);
}

static void relative_and_absolute_links_are_followed(void **state)
{
    (void)state;
    write_file("a/b/file", "x");
    make_link("b/file", "a/relative");
    make_link(in_sandbox("a"), "absolute");
    assert_int_equal(walk("a/relative"), 0);
    assert_string_equal(resolved, "./a/b/file");
    assert_string_equal(steps, "+a +relative @relative +b +file ");
    assert_int_equal(walk("absolute//./relative"), 0);
    assert_string_equal(resolved, in_sandbox("a/b/file"));
}

static void dots_leave_the_target_of_a_link(void **state)
{
    (void)state;
    write_file("a/b/file", "x");
    make_link("a/b", "link");
    assert_int_equal(walk("link/.."), 0);
    assert_string_equal(resolved, "./a");
    assert_string_equal(steps, "+link @link +a +b ^b ");
    assert_int_equal(walk("link/../../.."), 0);
    assert_string_equal(resolved, "./..");
    assert_int_equal(walk("/../.."), 0);
    assert_string_equal(resolved, "/");
}

static void a_dangling_link_gives_the_missing_name(void **state)
{
    (void)state;
    make_link("missing", "link");
    assert_int_equal(walk("link/more"), -ENOENT);
    assert_string_equal(resolved, "./missing/more");
    assert_int_equal(walk(""), -ENOENT);
}

static void loops_and_endless_paths_end(void **state)
{
    (void)state;
    make_link("two", "one");
    make_link("one", "two");
    assert_int_equal(walk("one"), -ELOOP);
    char target[1000] = "grows";
    memset(target + 5, '/', sizeof target - 6);
    make_link(target, "grows");
    assert_int_equal(walk("grows"), -ENAMETOOLONG);
}

static void the_visitor_can_skip_a_component_or_stop(void **state)
{
    (void)state;
    write_file("a/b/file", "x");
    make_link("a/b", "skipped");
    make_link("refused/x", "link");
    assert_int_equal(walk("skipped/../b/"), 0);
    assert_string_equal(resolved, "./skipped/../b");
    assert_int_equal(walk("link/y"), -EREMOTE);
    assert_string_equal(resolved, "./refused/x/y");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(relative_and_absolute_links_are_followed),
        sandboxed_test(dots_leave_the_target_of_a_link),
        sandboxed_test(a_dangling_link_gives_the_missing_name),
        sandboxed_test(loops_and_endless_paths_end),
        sandboxed_test(the_visitor_can_skip_a_component_or_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
