#include "util/quote.h"

#include "sandbox.h"

#include <sys/wait.h>

/* Asserts that `shell` takes `quoted` for the one word `word`. */
static void assert_read_back(const char *shell, const char *quoted, const char *word)
{
    char said[4096], expected[4096];
    write_file("script", "printf '[%%s]' %s", quoted);
    int original = begin_capture(STDOUT_FILENO);
    pid_t child = fork();
    if (child == 0) {
        execlp(shell, shell, "script", NULL);
        _exit(127);
    }
    waitpid(child, NULL, 0);
    end_capture(STDOUT_FILENO, original, said, sizeof said);
    snprintf(expected, sizeof expected, "[%s]", word);
    assert_string_equal(said, expected);
}

static void only_words_that_need_it_are_quoted(void **state)
{
    (void)state;
    char words[][16] = {"A=b", "./run.py", "--size=4", "a b", ""};
    char *text = quote_words((char *[]){words[0], words[1], words[2], words[3], words[4], NULL});
    assert_string_equal(text, "'A=b' ./run.py --size=4 'a b' ''");
    free(text);
    assert_string_equal(show_word("/data/set").text, "/data/set");
    assert_string_equal(show_word("it's").text, "'it'\\''s'");
}

static void a_shell_reads_any_word_back(void **state)
{
    (void)state;
    char words[][24] = {"",     "it's",     "$HOME `id` *", "~",        "#",
                        "a\\n", "a\nb'\\n", "\033[2J",      "caf\351e", "\\"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        char *quoted = quote_words((char *[]){words[i], NULL});
        assert_read_back("sh", quoted, words[i]);
        free(quoted);
        struct shown shown = show_word(words[i]);
        assert_read_back("bash", shown.text, words[i]);
        assert_string_equal(show(shown.text).text, shown.text);
    }
}

static void a_word_that_loses_its_middle_stays_quoted(void **state)
{
    (void)state;
    char word[3000] = "";
    for (size_t i = 0; i < sizeof word - 1; i++)
        word[i] = "' \\"[i % 3];
    struct shown shown = show_word(word);
    assert_memory_equal(shown.text, "$'", 2);
    assert_string_equal(strchr(shown.text + 2, '\''), "'");
    assert_null(strstr(shown.text, "\\'"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(only_words_that_need_it_are_quoted),
        sandboxed_test(a_shell_reads_any_word_back),
        sandboxed_test(a_word_that_loses_its_middle_stays_quoted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
