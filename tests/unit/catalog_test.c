/* The list of copies. */
#include "cache/catalog.h"
#include "sandbox.h"

enum { COPIES = 300, ROUNDS = 100 };

static void a_long_list_loses_its_repeats_and_the_copies_that_are_gone(void **state)
{
    static struct listed items[COPIES];
    static char paths[COPIES][16];
    struct cache cache = {.copies = open(".", O_RDONLY | O_CLOEXEC)};
    (void)state;
    for (uint64_t i = 0; i < COPIES; i++) {
        char name[KEY_TEXT + 1];
        snprintf(paths[i], sizeof paths[i], "/data/%03d", (int)i);
        items[i] = (struct listed){{hash_mix(1, i), hash_mix(2, i)}, i, .path = paths[i]};
        key_format(items[i].key, name);
        if (i % 3 == 0)
            write_file(name, "copy");
    }
    off_t shortest = 1 << 20;
    for (int round = 0; round < ROUNDS; round++) {
        struct stat st;
        assert_true(catalog_add(&cache, items, COPIES));
        assert_int_equal(stat("catalog", &st), 0);
        shortest = st.st_size < shortest ? st.st_size : shortest;
    }
    assert_in_range(shortest, COPIES / 3 * 50, COPIES / 3 * 60);

    struct catalog catalog;
    assert_int_equal(catalog_read(&cache, UINT64_MAX, &catalog), 0);
    assert_int_equal(catalog.count, COPIES / 3);
    for (size_t i = 0; i < catalog.count; i++) {
        assert_string_equal(catalog.items[i].path, paths[3 * i]);
        assert_int_equal(catalog.items[i].size, 3 * i);
    }
    catalog_free(&catalog);
    close(cache.copies);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_long_list_loses_its_repeats_and_the_copies_that_are_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
