#include "util/text.h"

#include "sandbox.h"
#include "view/message.h"

#include <errno.h>

static void ordinary_text_is_kept(void **state)
{
    (void)state;
    const char *text = "/data/caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x94\xac";
    assert_string_equal(show(text).text, text);
    assert_string_equal(show("").text, "");
}

static void controls_are_escaped(void **state)
{
    (void)state;
    assert_string_equal(show("a\nb\t\r\x1b[2J\x7f").text, "a\\nb\\t\\r\\x1b[2J\\x7f");
    assert_string_equal(show("\xc2\x9b").text, "\\xc2\\x9b");
    assert_string_equal(show("\xe2\x80\xa8").text, "\\xe2\\x80\\xa8");
}

static void malformed_utf8_is_escaped(void **state)
{
    (void)state;
    assert_string_equal(show("caf\xe9").text, "caf\\xe9");
    assert_string_equal(show("\xc0\xaf").text, "\\xc0\\xaf");
    assert_string_equal(show("\xed\xa0\x80").text, "\\xed\\xa0\\x80");
    assert_string_equal(show("\xf4\x90\x80\x80\xff").text, "\\xf4\\x90\\x80\\x80\\xff");
}

static void long_text_loses_its_middle(void **state)
{
    (void)state;
    char text[4000] = "";
    memset(text, 'x', sizeof(struct shown) - 1);
    assert_string_equal(show(text).text, text);

    char *end = stpcpy(text, "start");
    for (int i = 0; i < 1000; i++)
        end = stpcpy(end, "\xe6\x97\xa5");
    stpcpy(end, "end");
    struct shown shown = show(text);
    assert_memory_equal(shown.text, "start", 5);
    assert_contains(shown.text, "\xe6\x97\xa5...\xe6\x97\xa5");
    assert_contains(shown.text, "\xe6\x97\xa5"
                                "end");
}

static void a_message_is_one_line_however_long(void **state)
{
    (void)state;
    char said[3 * PIPE_BUF];
    int original = begin_capture(STDERR_FILENO);
    errno = EDOM;
    say("%d files", 3);
    int error = errno;
    say("%*s", 2 * PIPE_BUF, "");
    end_capture(STDERR_FILENO, original, said, sizeof said);

    const char *first = "hither: 3 files\n";
    assert_memory_equal(said, first, strlen(first));
    assert_int_equal(strlen(said), strlen(first) + PIPE_BUF);
    assert_int_equal(said[strlen(said) - 1], '\n');
    assert_int_equal(error, EDOM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_is_kept),
        cmocka_unit_test(controls_are_escaped),
        cmocka_unit_test(malformed_utf8_is_escaped),
        cmocka_unit_test(long_text_loses_its_middle),
        sandboxed_test(a_message_is_one_line_however_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
