#include "cluster/hostlist.h"
#include "probe/measure.h"
#include "sandbox.h"

static struct error error;

static void assert_compresses(const char *text, size_t count, const char *expected)
{
    struct string_list names = {0};
    assert_int_equal(hostlist_expand(text, &names, &error), 0);
    hostlist_sort(&names);
    char *list = hostlist_compress(&names);
    assert_int_equal(names.count, count);
    assert_string_equal(list, expected);
    free(list);
    string_list_clear(&names);
}

static void ranges_come_and_go_as_slurm_writes_them(void **state)
{
    (void)state;
    assert_compresses("b, a\r\nb", 2, "a,b");
    assert_compresses("n[01-12,15]", 13, "n[01-12,15]");
    assert_compresses("n10 n9 n8", 3, "n[8-10]");
    assert_compresses("r[1-2]n[1-2]", 4, "r1n[1-2],r2n[1-2]");
    assert_compresses("ada@ws[1-2].lab", 2, "ada@ws1.lab,ada@ws2.lab");
    assert_compresses("n1,n01,n02,n", 4, "n,n[1,01-02]");
}

/* Whatever is accepted is harmless, and comes back whole from its compressed form. */
static void random_lists_are_refused_or_survive(void **state)
{
    static const char *const pieces[] = {"n",         "a", "0", "1", "9", "10",
                                         "007",       "[", "]", "-", ",", "[8-11]",
                                         "[01-03,5]", " ", ";", "/", "$", "."};
    uint64_t seed = 1;
    size_t accepted = 0;
    (void)state;
    for (int round = 0; round < 20000; round++) {
        char text[128] = "";
        struct string_list names = {0};
        struct string_list again = {0};
        for (uint64_t i = probe_random(&seed) % 7; i > 0; i--)
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s",
                     pieces[probe_random(&seed) % (sizeof pieces / sizeof *pieces)]);
        if (hostlist_expand(text, &names, &error) == 0) {
            hostlist_sort(&names);
            char *list = hostlist_compress(&names);
            assert_int_equal(hostlist_expand(list, &again, &error), 0);
            assert_int_equal(again.count, names.count);
            for (size_t i = 0; i < names.count; i++) {
                assert_string_equal(again.items[i], names.items[i]);
                assert_true(*names.items[i] != '-' && !strpbrk(names.items[i], " ;/$[],"));
            }
            accepted += names.count > 1;
            free(list);
        }
        string_list_clear(&names);
        string_list_clear(&again);
    }
    assert_in_range(accepted, 1000, 20000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_come_and_go_as_slurm_writes_them),
        cmocka_unit_test(random_lists_are_refused_or_survive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
