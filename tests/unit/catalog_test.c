#include "cache/catalog.h"
#include "sandbox.h"

enum { COPIES = 300, ROUNDS = 100 };

static void a_long_catalog_loses_its_repeats_and_the_copies_that_are_gone(void **state)
{
    static struct catalog_entry items[COPIES];
    static char paths[COPIES][16];
    struct cache cache = {.copies = open(".", O_RDONLY | O_CLOEXEC)};
    (void)state;
    for (uint64_t i = 0; i < COPIES; i++) {
        snprintf(paths[i], sizeof paths[i], "/data/%03d", (int)i);
        items[i] = (struct catalog_entry){{hash_mix(1, i), hash_mix(2, i)}, i, .path = paths[i]};
        if (i % 3 == 0)
            write_file(copy_name(items[i].key).text, "copy");
    }
    off_t shortest = 1 << 20;
    for (int round = 0; round < ROUNDS; round++) {
        struct stat st;
        assert_int_equal(catalog_add(&cache, items, COPIES), COPIES);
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

/* The file is so long that compacting it takes several passes. */
static void a_huge_catalog_keeps_each_live_entry_once(void **state)
{
    static struct catalog_entry items[COPIES];
    static char path[1000];
    struct cache cache = {.copies = open(".", O_RDONLY | O_CLOEXEC)};
    struct stat st;
    (void)state;
    memset(path, '/', sizeof path - 1);
    for (uint64_t i = 0; i < COPIES; i++) {
        items[i] = (struct catalog_entry){{hash_mix(1, i), hash_mix(2, i)}, .path = path};
        write_file(copy_name(items[i].key).text, "copy");
    }
    assert_int_equal(catalog_add(&cache, items, COPIES), COPIES);
    assert_int_equal(stat("catalog", &st), 0);
    off_t once = st.st_size;
    FILE *file = fopen("catalog", "ae");
    for (off_t size = once; size < (off_t)32 * MIB - once / 2; size += (off_t)sizeof path)
        assert_int_equal(fwrite(path, sizeof path, 1, file), 1); /* an entry that is garbage */
    assert_int_equal(fclose(file), 0);
    assert_int_equal(catalog_add(&cache, items, COPIES), COPIES);
    assert_int_equal(stat("catalog", &st), 0);
    assert_int_equal(st.st_size, once);
    close(cache.copies);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_long_catalog_loses_its_repeats_and_the_copies_that_are_gone),
        sandboxed_test(a_huge_catalog_keeps_each_live_entry_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
